// Registered memory. A peer may write only within a region whose key it knows.
#pragma once
#include "ibvcore.h"

namespace standin {

bool regionAllows(uint32_t key, uint64_t address, uint64_t bytes);

}  // namespace standin
