// The NVML calls that torch and NCCL make: GPUs with neither NVLink nor peer access.
#include <cstdint>
#include <cstring>

#include "gpus.h"

using standin::gpusOnBus;
using Handle = uintptr_t;  // the GPU's index plus one

enum Result { kSuccess = 0, kNotSupported = 3, kNotFound = 6 };
enum PeerStatus { kPeerOk = 0, kChipsetNotSupported = 1 };

extern "C" {

Result nvmlInit() { return kSuccess; }
Result nvmlInit_v2() { return kSuccess; }
Result nvmlShutdown() { return kSuccess; }
const char* nvmlErrorString(Result result) { return result == kNotFound ? "Not Found" : "Not Supported"; }

Result nvmlDeviceGetCount_v2(unsigned* count) {
  *count = gpusOnBus().size();
  return kSuccess;
}

Result nvmlDeviceGetHandleByIndex(unsigned index, Handle* gpu) {
  *gpu = index + 1;
  return kSuccess;
}

Result nvmlDeviceGetIndex(Handle gpu, unsigned* index) {
  *index = gpu - 1;
  return kSuccess;
}

// Callers write the domain with four digits or eight, so it is left out.
Result nvmlDeviceGetHandleByPciBusId(const char* address, Handle* gpu) {
  for (size_t index = 0; index < gpusOnBus().size(); index++) {
    if (strcasestr(address, strchr(gpusOnBus()[index].c_str(), ':'))) return nvmlDeviceGetHandleByIndex(index, gpu);
  }
  return kNotFound;
}

Result nvmlDeviceGetHandleByPciBusId_v2(const char* address, Handle* gpu) {
  return nvmlDeviceGetHandleByPciBusId(address, gpu);
}

Result nvmlDeviceGetCudaComputeCapability(Handle, int* major, int* minor) {
  *major = standin::kComputeCapability;
  *minor = 0;
  return kSuccess;
}

Result nvmlDeviceGetP2PStatus(Handle one, Handle other, int, PeerStatus* status) {
  *status = one == other ? kPeerOk : kChipsetNotSupported;
  return kSuccess;
}

Result nvmlDeviceGetNvLinkCapability() { return kNotSupported; }
Result nvmlDeviceGetNvLinkState() { return kNotSupported; }
Result nvmlDeviceGetNvLinkRemotePciInfo() { return kNotSupported; }
Result nvmlDeviceGetFieldValues() { return kNotSupported; }
Result nvmlDeviceGetGpuFabricInfoV() { return kNotSupported; }
}
