// The one function that stands in for all of NCCL's GPU kernels. It reads the launch's work list, plans each
// channel's moves, and makes whichever move it can until none is left. It runs on its stream's thread.
#include <map>

#include "../device/clock.h"
#include "../device/doorbell.h"
#include "plan.h"

namespace standin {
namespace {

constexpr int kWorksPerBatch = 64;  // the bits of offsetBitset

// Where several functions have one number, as broadcasts of all types do, the first is the one that NCCL means.
std::map<int, Function> listFunctions() {
  std::map<int, Function> functions;
  for (auto collective :
       {ncclFuncAllReduce, ncclFuncReduce, ncclFuncReduceScatter, ncclFuncAllGather, ncclFuncBroadcast}) {
    for (auto reduction : {ncclDevSum, ncclDevMinMax}) {
      for (auto type : {ncclUint8, ncclUint32, ncclUint64, ncclFloat32, ncclFloat64}) {
        for (int protocol : {NCCL_PROTO_SIMPLE, NCCL_PROTO_LL}) {
          for (int algorithm : {NCCL_ALGO_RING, NCCL_ALGO_TREE}) {
            if (algorithm == NCCL_ALGO_TREE && collective != ncclFuncAllReduce) continue;
            int number = ncclDevFuncId(collective, reduction, type, algorithm, protocol);
            functions.insert({number, {collective, algorithm, protocol, reduction, type}});
          }
        }
      }
    }
  }
  return functions;
}

Function functionNumbered(int number) {
  static auto& functions = *new std::map<int, Function>(listFunctions());
  if (!functions.count(number)) unsupported("such algorithm, protocol, reduction or type");
  return functions.at(number);
}

// A short work list follows the arguments. A long one is in a ring buffer.
void* workOf(ncclDevKernelArgs& args, const ncclDevWorkBatch& batch, int index) {
  size_t offset = batch.offsetBase + index * ncclDevWorkSize(ncclDevWorkType(batch.workType));
  if (args.workStorageType == ncclDevWorkStorageTypeArgs) return reinterpret_cast<char*>(&args) + offset;
  return static_cast<char*>(args.workBuf) + (offset & args.workMask);
}

// Collectives run one after the other. The sends and receives of a batch, and of its extensions, run side by side.
ChannelPlan planChannel(ncclDevKernelArgs& args, int channel, const ncclDevWorkBatch* batch) {
  ChannelPlan plan;
  Stage transfers;
  for (;; batch += batch->nextJump) {
    for (int index = 0; index < kWorksPerBatch; index++) {
      if (!(batch->offsetBitset >> index & 1)) continue;
      void* work = workOf(args, *batch, index);
      if (batch->workType == ncclDevWorkTypeP2p) {
        Stage both = planSendAndReceive(*args.comm, channel, *static_cast<ncclDevWorkP2p*>(work));
        transfers.insert(transfers.end(), both.begin(), both.end());
      } else if (batch->workType == ncclDevWorkTypeColl) {
        Function function = functionNumbered(batch->funcId);
        plan.push_back(planCollective(*args.comm, channel, function, *static_cast<ncclDevWorkColl*>(work)));
      } else {
        unsupported("grouped broadcasts or registered buffers");
      }
    }
    if (!batch->nextExtends && !transfers.empty()) plan.push_back(std::exchange(transfers, {}));
    if (!batch->nextJump) return plan;
  }
}

struct Progress {
  size_t moves = 0, bytesSent = 0, bytesReceived = 0;
};

// Makes every move that needs no waiting, and takes it off the plan.
void advance(const ncclKernelComm& comm, ChannelPlan& plan, Progress& progress) {
  for (; !plan.empty(); plan.pop_front()) {
    bool waiting = false;
    for (Lane& lane : plan.front()) {
      for (; !lane.empty() && tryMove(comm, lane.front()); lane.pop_front()) {
        progress.moves++;
        progress.bytesSent += lane.front().bytes * lane.front().to.size();
        progress.bytesReceived += lane.front().bytes * lane.front().from.size();
      }
      waiting |= !lane.empty();
    }
    if (waiting) return;
  }
}

}  // namespace

void unsupported(const char* what) {
  fprintf(stderr, "stand-in NCCL kernel: there is no %s\n", what);
  abort();
}

// The linker gives it the name of each of NCCL's kernels: see host.mk.
extern "C" void standinKernel(ncclDevKernelArgs* args) {
  const ncclKernelComm& comm = *args->comm;
  auto firstBatches = reinterpret_cast<ncclDevWorkBatch*>(args + 1);  // one for each channel in use
  std::vector<ChannelPlan> plans;
  for (int channel = 0; channel < MAXCHANNELS; channel++) {
    if (args->channelMask >> channel & 1) plans.push_back(planChannel(*args, channel, firstBatches++));
  }

  Progress progress;
  ring();
  while (!*comm.abortFlag) {
    size_t movesBefore = progress.moves;
    bool done = true;
    for (ChannelPlan& plan : plans) {
      advance(comm, plan, progress);
      done &= plan.empty();
    }
    if (progress.moves > movesBefore) ring();
    if (done) break;
    rest();
  }

  if (comm.nNodes > 1) {
    countNetworkKernel();
  } else {
    chargeKernelWithinHost(std::max(progress.bytesSent, progress.bytesReceived));
  }
}

}  // namespace standin
