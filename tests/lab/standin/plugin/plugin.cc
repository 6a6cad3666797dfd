// An external network plugin for NCCL. Like some vendors' plugins it is NCCL's own IB transport under another name,
// so it honours NCCL_IB_HCA and the rest. NCCL loads, names and unloads it as it would any other.
#include <cstdlib>

#include "nccl_net.h"

extern "C" const ncclNet_v11_t* standinIbTransport();  // in nccl/leftovers.cc

static ncclNet_v11_t renamedTransport() {
  ncclNet_v11_t network = *standinIbTransport();
  const char* name = getenv("STANDIN_PLUGIN_NAME");
  network.name = name ? name : "Lab";
  return network;
}

__attribute__((visibility("default"))) ncclNet_v11_t ncclNetPlugin_v11 = renamedTransport();
