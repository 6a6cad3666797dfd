// The RDMA devices are those of /sys/class/infiniband, which the lab makes up. Each has one RoCE port.
#pragma once
#include <netinet/in.h>

#include <optional>
#include <set>
#include <string>

#include "ibvcore.h"

namespace standin {

constexpr int kGidSlots = 8;

struct Gid {
  ibv_gid value{};  // zeros in an empty slot
  bool roceV2 = false;
};

std::set<std::string> deviceNames();
ibv_port_state portState(const ibv_context* device);
Gid gidAt(const ibv_context* device, int index);
std::optional<in_addr> ipv4Of(const ibv_gid& gid);

// Raises the port's port_xmit_data.
void countSent(const ibv_context* device, size_t bytes);

}  // namespace standin
