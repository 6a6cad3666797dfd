// See sysfs.h.
#include "sysfs.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace standin {
namespace {

const std::filesystem::path kDevices = "/sys/class/infiniband";
constexpr size_t kBytesPerCount = 4;

std::filesystem::path portFile(const ibv_context* device, const std::string& name) {
  return kDevices / device->device->name / "ports/1" / name;
}

std::string readPortFile(const ibv_context* device, const std::string& name) {
  std::ifstream file(portFile(device, name));
  std::string line;
  std::getline(file, line);
  return line;
}

}  // namespace

std::set<std::string> deviceNames() {
  std::set<std::string> names;
  std::error_code ignored;
  for (auto& entry : std::filesystem::directory_iterator(kDevices, ignored)) {
    names.insert(entry.path().filename());
  }
  return names;
}

ibv_port_state portState(const ibv_context* device) {
  return ibv_port_state(atoi(readPortFile(device, "state").c_str()));
}

Gid gidAt(const ibv_context* device, int index) {
  Gid gid;
  inet_pton(AF_INET6, readPortFile(device, "gids/" + std::to_string(index)).c_str(), gid.value.raw);
  gid.roceV2 = readPortFile(device, "gid_attrs/types/" + std::to_string(index)) == "RoCE v2";
  return gid;
}

std::optional<in_addr> ipv4Of(const ibv_gid& gid) {
  in6_addr address;
  memcpy(&address, gid.raw, sizeof address);
  if (!IN6_IS_ADDR_V4MAPPED(&address)) return std::nullopt;
  return in_addr{address.s6_addr32[3]};
}

void countSent(const ibv_context* device, size_t bytes) {
  int file = open(portFile(device, "counters/port_xmit_data").c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  flock(file, LOCK_EX);
  char digits[32] = {};
  if (read(file, digits, sizeof digits - 1) > 0) {
    std::string sum = std::to_string(atoll(digits) + (bytes + kBytesPerCount - 1) / kBytesPerCount) + "\n";
    pwrite(file, sum.data(), sum.size(), 0);
  }
  close(file);
}

}  // namespace standin
