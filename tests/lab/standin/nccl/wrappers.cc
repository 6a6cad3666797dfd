// NCCL's calls to the C library pass through these, by the linker's --wrap. Nobody else's do.
// NCCL spins wherever it waits, and here many ranks share a few cores, so most of them only add a rest.
#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "../device/doorbell.h"
#include "../device/knobs.h"
#include "../device/pages.h"

namespace {

constexpr int kTriesPerRest = 16;  // one thread may be trying many sockets in turn
// NCCL's service threads look for the order to stop only this often, which delays the end of each communicator.
constexpr int kServicePollMs = 500;
constexpr int kShorterPollMs = 50;

thread_local int vainTries;

ssize_t restIfInVain(ssize_t result) {
  int error = errno;
  if (result > 0) {
    vainTries = 0;
    standin::ring();
  } else if (++vainTries % kTriesPerRest == 0) {
    standin::rest();
  }
  errno = error;
  return result;
}

}  // namespace

extern "C" {

decltype(recv) __real_recv;
decltype(recvmsg) __real_recvmsg;
decltype(accept) __real_accept;
decltype(poll) __real_poll;
decltype(usleep) __real_usleep;
decltype(dlopen) __real_dlopen;

ssize_t __wrap_recv(int socket, void* data, size_t bytes, int flags) {
  return restIfInVain(__real_recv(socket, data, bytes, flags));
}

ssize_t __wrap_recvmsg(int socket, msghdr* message, int flags) {
  return restIfInVain(__real_recvmsg(socket, message, flags));
}

int __wrap_accept(int socket, sockaddr* address, socklen_t* size) {
  return restIfInVain(__real_accept(socket, address, size));
}

int __wrap_poll(pollfd* sockets, nfds_t count, int timeoutMs) {
  int ready = __real_poll(sockets, count, timeoutMs == kServicePollMs ? kShorterPollMs : timeoutMs);
  return timeoutMs == 0 && ready == 0 ? restIfInVain(ready) : ready;
}

int __wrap_sched_yield() {
  vainTries = 0;
  standin::rest();
  return 0;
}

int __wrap_usleep(useconds_t microseconds) {
  return microseconds <= 1 ? __wrap_sched_yield() : __real_usleep(microseconds);
}

void* __wrap_memset(void* address, int value, size_t bytes) {
  standin::fill(address, value, bytes);
  return address;
}

// Shared memory gets its pages when they are used.
int __wrap_fallocate(int file, int, off_t offset, off_t bytes) { return ftruncate(file, offset + bytes); }

// NCCL gets our verbs, never the machine's. Mellanox's own library would take our devices for its own.
void* __wrap_dlopen(const char* path, int flags) {
  std::string_view name = path ? path : "";
  bool verbs = name.starts_with("libibverbs.so");
  if (verbs && !standin::switchedOn("STANDIN_NO_VERBS")) return __real_dlopen("libstandin-verbs.so", flags);
  if (verbs || name.starts_with("libmlx5.so")) return __real_dlopen("libstandin-absent.so", flags);
  return __real_dlopen(path, flags);
}
}
