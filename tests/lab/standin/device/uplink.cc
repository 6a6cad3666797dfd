// While a GPU copies, it locks its own byte of a file that all of the host's processes see.
// The kernel drops the lock of a process that is killed.
#include "uplink.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "gpus.h"
#include "knobs.h"

namespace standin {
namespace {

constexpr char kLockFile[] = "/dev/shm/standin-uplink";  // each lab host has its own /dev/shm
constexpr double kSliceSeconds = 0.005;

struct flock byteOf(size_t gpu, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = off_t(gpu), .l_len = 1, .l_pid = 0};
}

int othersCopying(int file) {
  int count = 0;
  for (size_t gpu = 0; gpu < gpusOnBus().size(); gpu++) {
    struct flock probe = byteOf(gpu, F_WRLCK);
    if (fcntl(file, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK) count++;
  }
  return count;
}

}  // namespace

double crossUplink(const std::string& gpu, double secondsAlone) {
  if (!switchedOn("STANDIN_SHARED_UPLINK")) return secondsAlone;
  int file = open(kLockFile, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  struct flock mine = byteOf(std::find(gpusOnBus().begin(), gpusOnBus().end(), gpu) - gpusOnBus().begin(), F_RDLCK);
  fcntl(file, F_OFD_SETLK, &mine);
  double seconds = 0;
  for (double left = secondsAlone; left > 0; left -= kSliceSeconds) {
    double slice = std::min(left, kSliceSeconds) * (1 + othersCopying(file));
    std::this_thread::sleep_for(std::chrono::duration<double>(slice));
    seconds += slice;
  }
  close(file);
  return seconds;
}

}  // namespace standin
