// The time that CUDA events tell. Work within a host is charged at fixed rates, so busy CPUs do not change it.
// A process has one such clock, as if its GPU did one thing at a time. Nobody waits for the time that is charged.
#pragma once
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace standin {

struct Moment {
  std::chrono::steady_clock::time_point real;
  double modelledSeconds;
  uint64_t networkKernels;  // how many had ended by then
};

Moment now();

// Real time if a kernel used the network in between, and otherwise modelled time.
double secondsBetween(const Moment& start, const Moment& end);

void chargeDeviceCopy(int device, size_t bytes);
void chargeHostCopy(int device, size_t bytes);
void chargeKernelWithinHost(size_t bytes);
void countNetworkKernel();

}  // namespace standin

// For python/standin_torch.py.
extern "C" void standinChargeMatmul(int device, double operations);
