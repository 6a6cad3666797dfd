// Copying and filling memory, in a stream's order.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "blocks.h"
#include "clock.h"
#include "streams.h"

using namespace standin;

static void chargeCopy(const Block& target, const Block& source, size_t bytes) {
  bool toDevice = target.type == cudaMemoryTypeDevice, fromDevice = source.type == cudaMemoryTypeDevice;
  if (toDevice && fromDevice) {
    chargeDeviceCopy(target.device, bytes);
  } else if (toDevice || fromDevice) {
    chargeHostCopy(toDevice ? target.device : source.device, bytes);
  }
}

// NCCL clears some 10 MiB for each connection, and uses little of it. Pages that are given back read as zeros too.
static void fill(void* address, int value, size_t bytes) {
  Block block = blockAt(address);
  size_t cleared = 0;
  if (value == 0 && block.start == address) {
    size_t wholePages = bytes - bytes % getpagesize();
    if (madvise(address, wholePages, block.file < 0 ? MADV_DONTNEED : MADV_REMOVE) == 0) cleared = wholePages;
  }
  memset(static_cast<char*>(address) + cleared, value, bytes - cleared);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  Block target = blockAt(to), source = blockAt(from);
  streamOf(stream).runOrEnqueue([=] {
    memmove(to, from, bytes);
    chargeCopy(target, source, bytes);
  });
  // The caller may reuse pageable memory as soon as we return.
  if (!target.start || !source.start) streamOf(stream).drain();
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  streamOf(stream).runOrEnqueue([=] { fill(address, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemset(void* address, int value, size_t bytes) {
  cudaMemsetAsync(address, value, bytes, nullptr);
  return cudaStreamSynchronize(nullptr);
}
