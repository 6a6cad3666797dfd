// What one of NCCL's kernels has to do, as lists of small moves. plan.cc makes them, and move.cc carries them out.
#pragma once
#include <deque>
#include <vector>

#include "comm.h"

namespace standin {

// What NCCL would have chosen a GPU function by.
struct Function {
  ncclFunc_t collective = ncclFuncSendRecv;
  int algorithm = NCCL_ALGO_RING;
  int protocol = NCCL_PROTO_SIMPLE;
  ncclDevRedOp_t reduction = ncclDevSum;
  ncclDataType_t type = ncclUint8;
  uint64_t reductionArgument = 0;
};

using Connections = std::vector<ncclConnInfo*>;

// Reduce `source` with a slice from each of `from`; store the result in `target`, and send it to each of `to`.
// Any of the four may be absent.
struct Move {
  Function function;
  Connections from;
  const char* source;
  char* target;
  Connections to;
  size_t bytes;
  int steps = 1;      // how many slots of a connection's FIFO the slice takes
  int alignment = 1;  // it starts at a multiple of so many slots
};

using Lane = std::deque<Move>;          // one after the other
using Stage = std::vector<Lane>;        // side by side
using ChannelPlan = std::deque<Stage>;  // one after the other

Stage planCollective(const ncclKernelComm& comm, int channel, Function function, ncclDevWorkColl& work);
Stage planSendAndReceive(const ncclKernelComm& comm, int channel, const ncclDevWorkP2p& work);

// Does nothing, and returns false, if the move would have to wait for a peer.
bool tryMove(const ncclKernelComm& comm, const Move& move);

// Reduces `other` into `result`.
void reduce(const Function& function, char* result, const char* other, size_t bytes);

[[noreturn]] void unsupported(const char* what);

}  // namespace standin
