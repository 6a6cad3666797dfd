---
# This needs NVIDIA GPUs, and DCGM's host engine on each host. Level 2 takes a few minutes.
- name: dcgm
  run: dcgmi diag -r 2
  timeout_s: 900
  soak: false
