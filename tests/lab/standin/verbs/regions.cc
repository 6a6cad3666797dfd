// Protection domains and memory regions.
#include "regions.h"

#include <map>
#include <mutex>
#include <random>

static auto& mutex = *new std::mutex;
static auto& regions = *new std::map<uint32_t, ibv_mr>;

bool standin::regionAllows(uint32_t key, uint64_t address, uint64_t bytes) {
  std::lock_guard lock(mutex);
  auto found = regions.find(key);
  if (found == regions.end()) return false;
  uint64_t offset = address - uintptr_t(found->second.addr);  // huge if the address is too low
  return offset <= found->second.length && bytes <= found->second.length - offset;
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* device) { return new ibv_pd{.context = device}; }

int ibv_dealloc_pd(ibv_pd* domain) {
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr(ibv_pd* domain, void* address, size_t bytes, int) {
  static uint32_t lastKey = std::random_device()();
  std::lock_guard lock(mutex);
  uint32_t key = ++lastKey;
  regions[key] = {.context = domain->context, .pd = domain, .addr = address, .length = bytes, .lkey = key, .rkey = key};
  return &regions[key];
}

int ibv_dereg_mr(ibv_mr* region) {
  std::lock_guard lock(mutex);
  regions.erase(uint32_t(region->rkey));
  return 0;
}
}
