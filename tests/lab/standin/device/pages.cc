// See pages.h.
#include "pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

constexpr size_t kLeastBytes = 128 << 10;

// Pages that are given back read as zeros. The first call is for shared memory. Its EINVAL means that no file is
// behind these pages, which the second call needs.
static bool giveBack(char* pages, size_t bytes) {
  return madvise(pages, bytes, MADV_REMOVE) == 0 || (errno == EINVAL && madvise(pages, bytes, MADV_DONTNEED) == 0);
}

void standin::fill(void* address, int value, size_t bytes) {
  if (value == 0 && bytes >= kLeastBytes) {
    char* start = static_cast<char*>(address);
    size_t page = getpagesize();
    size_t before = (page - uintptr_t(start) % page) % page, after = (bytes - before) % page;
    if (giveBack(start + before, bytes - before - after)) {
      memset(start, 0, before);
      memset(start + bytes - after, 0, after);
      return;
    }
  }
  memset(address, value, bytes);
}
