// Which GPUs there are, and the state that every CUDA call shares.
#pragma once
#include <cuda_runtime_api.h>

#include <string>
#include <vector>

namespace standin {

constexpr int kCudaVersion = 13000;
constexpr int kComputeCapability = 9;  // an H100's
constexpr size_t kMemoryBytes = size_t(4) << 30;

// PCI addresses: of all GPUs, and of those that CUDA_VISIBLE_DEVICES leaves, by device number.
const std::vector<std::string>& gpusOnBus();
std::vector<std::string> visibleGpus();

extern thread_local int currentDevice;

// Starts CUDA in this process. As with the real driver, a child forked after that cannot use it.
cudaError_t start();

// Keeps the error for cudaGetLastError, and returns it.
cudaError_t fail(cudaError_t error);

}  // namespace standin
