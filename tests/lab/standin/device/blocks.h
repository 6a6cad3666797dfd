// The table of all memory that CUDA has handed out. Device memory is host memory: only this table tells them apart.
#pragma once
#include <cuda_runtime_api.h>

namespace standin {

struct Block {
  char* start = nullptr;
  size_t bytes = 0;
  cudaMemoryType type = cudaMemoryTypeUnregistered;
  int device = 0;
  int file = -1;  // behind it, if it is from cuMemMap
};

void addBlock(const Block& block);
void removeBlock(const void* start);

// The block that holds this address, or an empty one for ordinary, pageable memory.
Block blockAt(const void* address);

size_t freeDeviceBytes(int device);

}  // namespace standin
