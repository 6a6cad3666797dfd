// Clearing memory without touching it. NCCL clears some 200 MiB for a communicator, and uses little of that.
#pragma once
#include <cstddef>

namespace standin {

// Does what memset does.
void fill(void* address, int value, size_t bytes);

}  // namespace standin
