// The environment's switches. They are read at each use, since a forked worker gets its variables after the import.
#pragma once
#include <cstdlib>
#include <cstring>

namespace standin {

inline bool switchedOn(const char* name) {
  const char* value = getenv(name);
  return value && strcmp(value, "1") == 0;
}

}  // namespace standin
