// Allocating and freeing device memory and pinned host memory.
#include <sys/mman.h>

#include <algorithm>

#include "blocks.h"
#include "gpus.h"
#include "streams.h"

using namespace standin;

static cudaError_t allocate(void** address, size_t bytes, cudaMemoryType type) {
  if (cudaError_t error = start()) return error;
  if (type == cudaMemoryTypeDevice && bytes > freeDeviceBytes(currentDevice)) return fail(cudaErrorMemoryAllocation);
  bytes = std::max<size_t>(bytes, 1);
  *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*address == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
  addBlock({static_cast<char*>(*address), bytes, type, currentDevice});
  return cudaSuccess;
}

static cudaError_t release(void* address) {
  if (!address) return cudaSuccess;
  Block block = blockAt(address);
  if (block.start != address) return fail(cudaErrorInvalidValue);
  removeBlock(address);
  munmap(address, block.bytes);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) { return allocate(address, bytes, cudaMemoryTypeDevice); }

cudaError_t cudaFree(void* address) {
  cudaDeviceSynchronize();
  return release(address);
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return allocate(address, bytes, cudaMemoryTypeHost);
}

cudaError_t cudaFreeHost(void* address) { return release(address); }

cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t) { return cudaMalloc(address, bytes); }

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  streamOf(stream).runOrEnqueue([address] { release(address); });
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = freeDeviceBytes(currentDevice);
  *total = kMemoryBytes;
  return start();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* about, const void* address) {
  Block block = blockAt(address);
  *about = {};
  about->type = block.type;
  about->device = block.device;
  about->devicePointer = const_cast<void*>(address);
  return cudaSuccess;
}

// A pool keeps nothing.

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  *pool = cudaMemPool_t(1);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t, cudaStream_t) {
  return cudaMalloc(address, bytes);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }

cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return cudaSuccess; }

// The device sees all of the host's memory already.

cudaError_t cudaHostRegister(void*, size_t, unsigned) { return cudaSuccess; }

cudaError_t cudaHostUnregister(void*) { return cudaSuccess; }

cudaError_t cudaHostGetDevicePointer(void** onDevice, void* onHost, unsigned) {
  *onDevice = onHost;
  return cudaSuccess;
}
