---
# Untried. NHC must be installed, and most of its checks need root. MARK_OFFLINE=0 keeps it from draining by itself.
- name: nhc
  run: PATH="$PATH:/usr/sbin" nhc -a -l - -t 120 MARK_OFFLINE=0
  timeout_s: 150
