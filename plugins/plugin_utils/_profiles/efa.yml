---
description: AWS Elastic Fabric Adapter, through the aws-ofi-nccl plugin.
extends: base
match:
  vendor_id: "0x1d0f"
transport: Libfabric
# The plugin's network is 'AWS Libfabric' up to release 1.12.1, so no name can be forced.
force_transport: false
plugin: aws-ofi-nccl
settings:
  LD_LIBRARY_PATH:
    value: "{{ [libraries.get('ofi_plugin') or libraries.nccl_net_plugin, libraries.get('libfabric')] | select | unique | join(':') }}"
    when: libraries.get('ofi_plugin') or libraries.get('nccl_net_plugin')
    prepend: true
    reason: The folders of the plugin and of libfabric, which only a login shell has by itself.
  NCCL_NET_PLUGIN:
    value: ofi
    when: libraries.get('ofi_plugin') and libraries.get('ofi_plugin') != libraries.get('nccl_net_plugin')
    reason: Here the plugin is installed only as libnccl-net-ofi.so, which NCCL does not load unasked.
  FI_PROVIDER:
    value: efa
    reason: Keeps libfabric from choosing its TCP provider.
  FI_EFA_USE_HUGE_PAGE:
    value: "0"
    reason: With huge pages, a data loader's fork can run out of memory.
