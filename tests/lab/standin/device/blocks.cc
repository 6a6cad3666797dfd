// See blocks.h.
#include "blocks.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "gpus.h"

namespace standin {

static auto& mutex = *new std::mutex;
static auto& blocks = *new std::map<const void*, Block>;

void addBlock(const Block& block) {
  std::lock_guard lock(mutex);
  blocks[block.start] = block;
}

void removeBlock(const void* start) {
  std::lock_guard lock(mutex);
  blocks.erase(start);
}

Block blockAt(const void* address) {
  std::lock_guard lock(mutex);
  auto next = blocks.upper_bound(address);
  if (next == blocks.begin()) return {};
  const Block& block = std::prev(next)->second;
  return address < block.start + block.bytes ? block : Block{};
}

size_t freeDeviceBytes(int device) {
  std::lock_guard lock(mutex);
  size_t used = 0;
  for (auto& [start, block] : blocks) {
    if (block.type == cudaMemoryTypeDevice && block.device == device) used += block.bytes;
  }
  return kMemoryBytes - std::min(used, kMemoryBytes);
}

}  // namespace standin
