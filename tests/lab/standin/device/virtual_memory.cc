// The driver's virtual memory management. With it NCCL connects on first use, as it does on real GPUs.
// A handle is the descriptor of a file in memory, so it can be passed to another process.
#include <cuda.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "blocks.h"
#include "gpus.h"

// The header renames it, but NCCL asks for it by its plain name.
#undef cuMemGetAddressRange

using namespace standin;
using Handle = CUmemGenericAllocationHandle;

constexpr size_t kGranularityBytes = 2 << 20;

static auto& mutex = *new std::mutex;
static auto& references = *new std::map<Handle, int>;

static CUresult retain(Handle* handle, int file) {
  if (file < 0) return CUDA_ERROR_INVALID_VALUE;
  std::lock_guard lock(mutex);
  *handle = file;
  references[file]++;
  return CUDA_SUCCESS;
}

static void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
  *bytes = kGranularityBytes;
  return CUDA_SUCCESS;
}

CUresult cuMemCreate(Handle* handle, size_t bytes, const CUmemAllocationProp*, unsigned long long) {
  int file = memfd_create("gpu", MFD_CLOEXEC);
  if (ftruncate(file, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  return retain(handle, file);
}

CUresult cuMemRetainAllocationHandle(Handle* handle, void* address) { return retain(handle, blockAt(address).file); }

CUresult cuMemRelease(Handle handle) {
  std::lock_guard lock(mutex);
  auto found = references.find(handle);
  if (found == references.end()) return CUDA_ERROR_INVALID_VALUE;
  if (--found->second == 0) {
    references.erase(found);
    close(handle);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  void* reserved = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  *address = CUdeviceptr(reserved);
  return reserved == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  munmap(pointer(address), bytes);
  return CUDA_SUCCESS;
}

// A mapping holds a reference of its own.
CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, Handle handle, unsigned long long) {
  void* mapped = mmap(pointer(address), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, handle, offset);
  if (mapped == MAP_FAILED) return CUDA_ERROR_INVALID_VALUE;
  addBlock({static_cast<char*>(mapped), bytes, cudaMemoryTypeDevice, currentDevice, int(handle)});
  return retain(&handle, handle);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t) {
  Block block = blockAt(pointer(address));
  removeBlock(block.start);
  return cuMemRelease(block.file);
}

CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) { return CUDA_SUCCESS; }

extern "C" CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* bytes, CUdeviceptr address) {
  Block block = blockAt(pointer(address));
  if (start) *start = CUdeviceptr(block.start);
  if (bytes) *bytes = block.bytes;
  return block.start ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemExportToShareableHandle(void* file, Handle handle, CUmemAllocationHandleType, unsigned long long) {
  *static_cast<int*>(file) = fcntl(handle, F_DUPFD_CLOEXEC, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(Handle* handle, void* file, CUmemAllocationHandleType) {
  return retain(handle, fcntl(intptr_t(file), F_DUPFD_CLOEXEC, 0));
}
