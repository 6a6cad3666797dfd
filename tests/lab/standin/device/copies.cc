// Copying and filling memory, in a stream's order.
#include <cstring>

#include "blocks.h"
#include "clock.h"
#include "pages.h"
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
