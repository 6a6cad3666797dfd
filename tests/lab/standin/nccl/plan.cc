// NCCL's ring, tree and send/receive algorithms: which bytes go to which peer, in which order.
// NCCL's proxy counts the same slices on its own, so their number must be exactly that of the real kernels.
#include "plan.h"

namespace standin {
namespace {

constexpr int kCollectiveConnection = 0;
constexpr int kSendReceiveConnection = 1;
constexpr ssize_t kPackBytes = 16;

// One channel's part of a collective, in bytes.
struct Part {
  const char* input;
  char* output;
  ssize_t length;
  ssize_t chunk;
  ssize_t bytesPerRank;  // over all channels

  ssize_t chunkAt(ssize_t offset) const { return std::min(chunk, length - offset); }
};

// Builds a lane between fixed peers. A peer below zero is none.
class Route {
 public:
  Route(const ncclDevChannel& channel, Function function, std::vector<int> from, std::vector<int> to)
      : function_(function) {
    int index = function.collective == ncclFuncSendRecv ? kSendReceiveConnection : kCollectiveConnection;
    for (int peer : from) {
      if (peer >= 0) from_.push_back(&channel.peers[peer]->recv[index]);
    }
    for (int peer : to) {
      if (peer >= 0) to_.push_back(&channel.peers[peer]->send[index]);
    }
    bool sliced = function.collective == ncclFuncAllReduce || function.collective == ncclFuncAllGather ||
                  function.collective == ncclFuncReduceScatter;
    if (sliced && function.algorithm == NCCL_ALGO_RING && function.protocol == NCCL_PROTO_SIMPLE) {
      stepsPerChunk_ = ALLREDUCE_CHUNKSTEPS;
      stepsPerSlice_ = ALLREDUCE_SLICESTEPS;
    }
  }

  // A chunk beyond the buffer's end has a size of zero or less. Its slices are sent all the same, empty.
  void addChunk(bool receiving, const char* source, char* target, bool sending, ssize_t bytes) {
    bytes = std::max<ssize_t>(bytes, 0);
    int slices = stepsPerChunk_ / stepsPerSlice_;
    ssize_t sliceBytes = alignUp(divUp(bytes, slices), kPackBytes);
    for (int slice = 0; slice < slices; slice++) {
      ssize_t offset = std::min(slice * sliceBytes, bytes);
      lane.push_back({.function = function_,
                      .from = receiving ? from_ : Connections(),
                      .source = source ? source + offset : nullptr,
                      .target = target ? target + offset : nullptr,
                      .to = sending ? to_ : Connections(),
                      .bytes = size_t(std::min(sliceBytes, bytes - offset)),
                      .steps = stepsPerSlice_,
                      .alignment = slice == 0 ? stepsPerChunk_ : 1});
    }
  }

  Lane lane;

 private:
  Function function_;
  Connections from_, to_;
  int stepsPerChunk_ = 1;
  int stepsPerSlice_ = 1;
};

// Sums flow up the tree while results flow down it. The root turns one into the other.
Stage treeAllReduce(const ncclDevChannel& channel, Function function, Part part) {
  std::vector<int> parent{channel.tree.up}, children(std::begin(channel.tree.down), std::end(channel.tree.down));
  bool isRoot = channel.tree.up < 0;
  Route up(channel, function, children, isRoot ? children : parent), down(channel, function, parent, children);
  for (ssize_t at = 0; at < part.length; at += part.chunk) {
    up.addChunk(true, part.input + at, isRoot ? part.output + at : nullptr, true, part.chunkAt(at));
    if (!isRoot) down.addChunk(true, nullptr, part.output + at, true, part.chunkAt(at));
  }
  return {up.lane, down.lane};
}

// Each chunk goes round once to be summed, and once more to be handed out.
void ringAllReduce(Route& route, const ncclRing& ring, int ranks, Part part) {
  int turns = 2 * ranks - 1;
  for (ssize_t start = 0; start < part.length; start += ranks * part.chunk) {
    ssize_t left = part.length - start;
    if (left < ranks * part.chunk) part.chunk = alignUp(divUp(left, ranks), kPackBytes);
    for (int turn = 0; turn < turns; turn++) {
      ssize_t at = start + (ring.index + turns - turn) % ranks * part.chunk;
      bool adding = turn < ranks, complete = turn >= ranks - 1;
      route.addChunk(turn > 0, adding ? part.input + at : nullptr, complete ? part.output + at : nullptr,
                     turn < turns - 1, part.chunkAt(at));
    }
  }
}

void ringAllGather(Route& route, const ncclRing& ring, int ranks, Part part) {
  for (ssize_t at = 0; at < part.length; at += part.chunk) {
    for (int turn = 0; turn < ranks; turn++) {
      char* target = part.output + ring.userRanks[(ranks - turn) % ranks] * part.bytesPerRank + at;
      route.addChunk(turn > 0, turn == 0 ? part.input + at : nullptr, target, turn < ranks - 1, part.chunkAt(at));
    }
  }
}

void ringReduceScatter(Route& route, const ncclRing& ring, int ranks, Part part) {
  for (ssize_t at = 0; at < part.length; at += part.chunk) {
    for (int turn = 0; turn < ranks; turn++) {
      const char* source = part.input + ring.userRanks[ranks - 1 - turn] * part.bytesPerRank + at;
      bool last = turn == ranks - 1;
      route.addChunk(turn > 0, source, last ? part.output + at : nullptr, !last, part.chunkAt(at));
    }
  }
}

void ringBroadcast(Route& route, const ncclRing& ring, int root, Part part) {
  bool isRoot = ring.userRanks[0] == root;
  for (ssize_t at = 0; at < part.length; at += part.chunk) {
    route.addChunk(!isRoot, isRoot ? part.input + at : nullptr, part.output + at, ring.next != root, part.chunkAt(at));
  }
}

void ringReduce(Route& route, const ncclRing& ring, int root, Part part) {
  bool isRoot = ring.userRanks[0] == root;
  for (ssize_t at = 0; at < part.length; at += part.chunk) {
    route.addChunk(ring.prev != root, part.input + at, isRoot ? part.output + at : nullptr, !isRoot, part.chunkAt(at));
  }
}

Lane oneDirection(const ncclKernelComm& comm, int channel, const ncclDevWorkP2p& work, bool sending) {
  int parts = sending ? work.nSendChannels : work.nRecvChannels;
  int part = (channel - work.channelBase) & (work.nP2pChannels - 1);
  if (part >= parts) return {};
  size_t at, end;
  ncclP2pPartBounds(parts, part, sending ? work.sendBytes : work.recvBytes, &at, &end);
  auto source = static_cast<const char*>(work.sendAddr);
  auto target = static_cast<char*>(work.recvAddr);
  if (work.sendRank == comm.rank) {  // to itself
    return sending ? Lane{{.source = source + at, .target = target + at, .bytes = end - at}} : Lane{};
  }
  bool lowLatency = sending ? work.sendProtoLL : work.recvProtoLL;
  size_t chunk = u32fp8Decode(sending ? work.sendChunkSize_u32fp8 : work.recvChunkSize_u32fp8);
  Route route(comm.channels[channel], {.protocol = lowLatency ? NCCL_PROTO_LL : NCCL_PROTO_SIMPLE},
              {sending ? -1 : work.recvRank}, {sending ? work.sendRank : -1});
  do {  // an empty message has one chunk too
    route.addChunk(!sending, sending ? source + at : nullptr, sending ? nullptr : target + at, sending,
                   std::min(chunk, end - at));
    at += chunk;
  } while (at < end);
  return route.lane;
}

}  // namespace

Stage planCollective(const ncclKernelComm& comm, int channel, Function function, ncclDevWorkColl& work) {
  function.reductionArgument = work.redOpArg;
  ssize_t element = ncclTypeSize(function.type), count, offset, length, chunk;
  ncclCollCbdPart(&work, channel, function.protocol, element, &count, &offset, &length, &chunk);
  Part part{.input = static_cast<char*>(work.sendbuff) + offset * element,
            .output = static_cast<char*>(work.recvbuff) + offset * element,
            .length = length * element,
            .chunk = chunk * element,
            .bytesPerRank = count * element};
  if (function.algorithm == NCCL_ALGO_TREE) return treeAllReduce(comm.channels[channel], function, part);

  const ncclRing& ring = comm.channels[channel].ring;
  Route route(comm.channels[channel], function, {ring.prev}, {ring.next});
  if (function.collective == ncclFuncAllReduce) ringAllReduce(route, ring, comm.nRanks, part);
  if (function.collective == ncclFuncAllGather) ringAllGather(route, ring, comm.nRanks, part);
  if (function.collective == ncclFuncReduceScatter) ringReduceScatter(route, ring, comm.nRanks, part);
  if (function.collective == ncclFuncBroadcast) ringBroadcast(route, ring, work.root, part);
  if (function.collective == ncclFuncReduce) ringReduce(route, ring, work.root, part);
  return {route.lane};
}

Stage planSendAndReceive(const ncclKernelComm& comm, int channel, const ncclDevWorkP2p& work) {
  return {oneDirection(comm, channel, work, true), oneDirection(comm, channel, work, false)};
}

}  // namespace standin
