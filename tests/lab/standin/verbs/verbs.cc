// The calls of libibverbs that NCCL's IB transport makes, but for those on memory, which are in regions.cc.
#include <unistd.h>

#include <cstdio>

#include "../device/knobs.h"
#include "queue_pair.h"
#include "sysfs.h"

using namespace standin;

namespace {

constexpr int kMostQueuePairs = 1024;
// NCCL plans by the port's rate. Told 400 Gbit/s, it would find that one NIC fills the PCIe between the GPUs and use
// no other, and would send even a few MiB by LL, at half the speed. At 10 Gbit/s it uses every rail, as with NVLink.
constexpr int kOneLane = 1;
constexpr int kTenGbitPerLane = 4;

int postSend(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr**) {
  for (; request; request = request->next) {
    static_cast<QueuePair*>(pair)->postSend(*request);
  }
  return 0;
}

int postReceive(ibv_qp* pair, ibv_recv_wr* request, ibv_recv_wr**) {
  for (; request; request = request->next) {
    static_cast<QueuePair*>(pair)->postReceive(*request);
  }
  return 0;
}

int pollCompletions(ibv_cq* queue, int most, ibv_wc* completions) {
  return static_cast<CompletionQueue*>(queue)->take(most, completions);
}

void logConnection(const ibv_context* device, const ibv_ah_attr& path) {
  const char* name = getenv("STANDIN_VERBS_LOG");
  FILE* log = name ? fopen(name, "ae") : nullptr;
  if (!log) return;
  fprintf(log, "device=%s gid_index=%d traffic_class=%d service_level=%d\n", device->device->name, path.grh.sgid_index,
          path.grh.traffic_class, path.sl);
  fclose(log);
}

}  // namespace

extern "C" {

int ibv_fork_init() { return 0; }

ibv_device** ibv_get_device_list(int* count) {
  auto names = switchedOn("STANDIN_NO_HCA") ? std::set<std::string>() : deviceNames();
  auto list = new ibv_device*[names.size() + 1]();
  *count = 0;
  for (auto& name : names) {
    auto device = new ibv_device();
    snprintf(device->name, sizeof device->name, "%s", name.c_str());
    snprintf(device->dev_name, sizeof device->dev_name, "uverbs%d", *count);
    list[(*count)++] = device;
  }
  return list;
}

// The devices stay, for those who have opened them.
void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

ibv_context* ibv_open_device(ibv_device* device) {
  auto context = new ibv_context();
  context->device = device;
  context->ops.post_send = postSend;
  context->ops.post_recv = postReceive;
  context->ops.poll_cq = pollCompletions;
  return context;
}

int ibv_close_device(ibv_context* device) {
  delete device;
  return 0;
}

int ibv_query_device(ibv_context* device, ibv_device_attr* about) {
  *about = {};
  about->phys_port_cnt = 1;
  about->max_qp = kMostQueuePairs;
  about->sys_image_guid = std::hash<std::string>()(device->device->name);
  return 0;
}

int ibv_query_port(ibv_context* device, uint8_t, ibv_port_attr* about) {
  about->state = portState(device);
  about->link_layer = IBV_LINK_LAYER_ETHERNET;
  about->active_mtu = about->max_mtu = IBV_MTU_4096;
  about->active_width = kOneLane;
  about->active_speed = kTenGbitPerLane;
  about->gid_tbl_len = kGidSlots;
  return 0;
}

int ibv_query_gid(ibv_context* device, uint8_t, int index, ibv_gid* gid) {
  if (index < 0 || index >= kGidSlots) return errno = EINVAL;
  *gid = gidAt(device, index).value;
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* device, int, void* owner, ibv_comp_channel*, int) {
  auto queue = new CompletionQueue();
  queue->context = device;
  queue->cq_context = owner;
  return queue;
}

int ibv_destroy_cq(ibv_cq* queue) {
  delete static_cast<CompletionQueue*>(queue);
  return 0;
}

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* attributes) { return new QueuePair(domain, *attributes); }

int ibv_modify_qp(ibv_qp* base, ibv_qp_attr* attributes, int mask) {
  auto pair = static_cast<QueuePair*>(base);
  if (mask & IBV_QP_AV) {
    if (int error = pair->connectTo(attributes->ah_attr, attributes->dest_qp_num)) return errno = error;
    logConnection(pair->context, attributes->ah_attr);
  }
  if (mask & IBV_QP_TIMEOUT) pair->setRetries(attributes->timeout, attributes->retry_cnt);
  if (mask & IBV_QP_STATE) pair->state = attributes->qp_state;
  return 0;
}

// NCCL asks only for the port, to word an error.
int ibv_query_qp(ibv_qp* pair, ibv_qp_attr* attributes, int, ibv_qp_init_attr*) {
  *attributes = {};
  attributes->qp_state = pair->state;
  attributes->port_num = 1;
  return 0;
}

int ibv_destroy_qp(ibv_qp* pair) {
  delete static_cast<QueuePair*>(pair);
  return 0;
}

// No asynchronous event ever comes.
int ibv_get_async_event(ibv_context*, ibv_async_event*) {
  while (true) {
    pause();
  }
}

void ibv_ack_async_event(ibv_async_event*) {}

const char* ibv_event_type_str(ibv_event_type) { return "unknown"; }
}
