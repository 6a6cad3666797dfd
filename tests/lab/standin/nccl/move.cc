// The GPU's end of a connection: a FIFO of NCCL_STEPS slots, whose other end is a peer or NCCL's proxy thread.
// The receiver raises `head` as it frees slots. In the Simple protocol the sender raises `tail` as it fills them.
// In LL there is no tail: each line of 8 data bytes carries the step's number as two flags.
#include "plan.h"

namespace standin {
namespace {

constexpr size_t kDataPerLine = 8;

uint64_t load(const uint64_t* counter) { return __atomic_load_n(counter, __ATOMIC_ACQUIRE); }
void store(uint64_t* counter, uint64_t value) { __atomic_store_n(counter, value, __ATOMIC_RELEASE); }

bool lowLatency(const Move& move) { return move.function.protocol == NCCL_PROTO_LL; }
size_t lineCount(const Move& move) { return divUp(move.bytes, kDataPerLine); }
uint32_t flag(const ncclConnInfo& connection) { return NCCL_LL_FLAG(connection.step + 1); }

volatile ncclLLFifoLine* lines(const ncclKernelComm& comm, const ncclConnInfo& connection) {
  size_t slotBytes = comm.buffSizes[NCCL_PROTO_LL] / NCCL_STEPS;
  return reinterpret_cast<ncclLLFifoLine*>(connection.buffs[NCCL_PROTO_LL] + connection.step % NCCL_STEPS * slotBytes);
}

// Where connections share a buffer, the proxy says which part of it is ours.
char* slot(const ncclConnInfo& connection) {
  size_t index = connection.step % NCCL_STEPS;
  volatile ncclConnFifo* fifo = connection.connFifo;
  bool assigned = fifo && fifo[index].mode == NCCL_MODE_OFFSET;
  return connection.buffs[NCCL_PROTO_SIMPLE] + (assigned ? fifo[index].offset : index * connection.stepSize);
}

// Both ends skip the same slots.
void align(const Move& move) {
  for (ncclConnInfo* connection : move.to) {
    connection->step = roundUp(connection->step, move.alignment);
  }
  for (ncclConnInfo* connection : move.from) {
    if (connection->step % move.alignment == 0) continue;
    connection->step = roundUp(connection->step, move.alignment);
    store(connection->head, connection->step);
  }
}

bool hasArrived(const ncclKernelComm& comm, const ncclConnInfo& connection, const Move& move) {
  if (!lowLatency(move)) return load(connection.tail) >= connection.step + move.steps;
  volatile ncclLLFifoLine* line = lines(comm, connection);
  for (size_t index = lineCount(move); index-- > 0;) {  // the last line is the likeliest to be missing
    if (line[index].flag1 != flag(connection) || line[index].flag2 != flag(connection)) return false;
  }
  return true;
}

bool hasRoom(const ncclConnInfo& connection, const Move& move) {
  return load(connection.head) + NCCL_STEPS >= connection.step + move.steps;
}

void receive(const ncclKernelComm& comm, ncclConnInfo& connection, const Move& move, char* data) {
  if (lowLatency(move)) {
    volatile ncclLLFifoLine* line = lines(comm, connection);
    for (size_t index = 0; index < lineCount(move); index++) {
      uint32_t words[] = {line[index].data1, line[index].data2};
      memcpy(data + index * kDataPerLine, words, kDataPerLine);
    }
  } else {
    memcpy(data, slot(connection), move.bytes);
  }
  connection.step += move.steps;
  store(connection.head, connection.step);
}

void send(const ncclKernelComm& comm, ncclConnInfo& connection, const Move& move, const char* data) {
  if (lowLatency(move)) {
    volatile ncclLLFifoLine* line = lines(comm, connection);
    uint64_t highHalf = uint64_t(flag(connection)) << 32;
    for (size_t index = 0; index < lineCount(move); index++) {
      uint32_t words[2];
      memcpy(words, data + index * kDataPerLine, kDataPerLine);
      line[index].v[0] = highHalf | words[0];
      line[index].v[1] = highHalf | words[1];
    }
  } else {
    memcpy(slot(connection), data, move.bytes);
  }
  if (connection.connFifo) {  // for the proxy
    size_t bytes = lowLatency(move) ? lineCount(move) * sizeof(ncclLLFifoLine) : move.bytes;
    __atomic_store_n(&connection.connFifo[connection.step % NCCL_STEPS].size, bytes, __ATOMIC_RELEASE);
  }
  connection.step += move.steps;
  if (!lowLatency(move)) store(connection.tail, connection.step);
}

}  // namespace

bool tryMove(const ncclKernelComm& comm, const Move& move) {
  align(move);
  for (ncclConnInfo* connection : move.to) {
    if (!hasRoom(*connection, move)) return false;
  }
  for (ncclConnInfo* connection : move.from) {
    if (!hasArrived(comm, *connection, move)) return false;
  }

  static thread_local std::vector<char> result, arrived;
  size_t wholeLines = lineCount(move) * kDataPerLine;
  if (result.size() < wholeLines) {
    result.resize(wholeLines);
    arrived.resize(wholeLines);
  }
  if (move.source) memcpy(result.data(), move.source, move.bytes);
  bool haveResult = move.source;
  for (ncclConnInfo* connection : move.from) {
    receive(comm, *connection, move, haveResult ? arrived.data() : result.data());
    if (haveResult) reduce(move.function, result.data(), arrived.data(), move.bytes);
    haveResult = true;
  }
  if (move.target) memcpy(move.target, result.data(), move.bytes);
  for (ncclConnInfo* connection : move.to) {
    send(comm, *connection, move, result.data());
  }
  return true;
}

}  // namespace standin
