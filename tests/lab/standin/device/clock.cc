// The modelled rates. They are tiny, so that an operation of a few MiB takes the 0.1 s that a GPU needs for a GiB.
#include "clock.h"

#include <cstdlib>
#include <mutex>
#include <string>

#include "gpus.h"
#include "uplink.h"

namespace standin {
namespace {

constexpr double kMatmulOperationsPerSecond = 250e6;  // 256 rows take 0.13 s
constexpr double kDeviceCopyBytesPerSecond = 64e6;    // 8 MiB take 0.13 s
constexpr double kHostCopyBytesPerSecond = 32e6;      // 4 MiB take 0.13 s
constexpr double kBusBytesPerSecond = 70e6;           // between a host's GPUs: 8 MiB take 0.12 s
constexpr double kBusLatencySeconds = 500e-6;
constexpr double kEventSeconds = 5e-6;  // so that two events never tell the same time

auto& mutex = *new std::mutex;
double modelledSeconds;
uint64_t networkKernels;

void charge(double seconds) {
  std::lock_guard lock(mutex);
  modelledSeconds += seconds;
}

// STANDIN_SLOW_GPU is ADDRESS:SHARE.
double shareOfSpeed(int device) {
  const char* slow = getenv("STANDIN_SLOW_GPU");
  if (!slow) return 1;
  std::string prefix = visibleGpus().at(device) + ":";
  return std::string(slow).rfind(prefix, 0) == 0 ? atof(slow + prefix.size()) : 1;
}

}  // namespace

Moment now() {
  std::lock_guard lock(mutex);
  modelledSeconds += kEventSeconds;
  return {std::chrono::steady_clock::now(), modelledSeconds, networkKernels};
}

double secondsBetween(const Moment& start, const Moment& end) {
  if (start.networkKernels == end.networkKernels) return end.modelledSeconds - start.modelledSeconds;
  return std::chrono::duration<double>(end.real - start.real).count();
}

void chargeDeviceCopy(int device, size_t bytes) { charge(bytes / kDeviceCopyBytesPerSecond / shareOfSpeed(device)); }

void chargeHostCopy(int device, size_t bytes) {
  charge(crossUplink(visibleGpus().at(device), bytes / kHostCopyBytesPerSecond / shareOfSpeed(device)));
}

void chargeKernelWithinHost(size_t bytes) { charge(kBusLatencySeconds + bytes / kBusBytesPerSecond); }

void countNetworkKernel() {
  std::lock_guard lock(mutex);
  networkKernels++;
}

extern "C" void standinChargeMatmul(int device, double operations) {
  charge(operations / kMatmulOperationsPerSecond / shareOfSpeed(device));
}

}  // namespace standin
