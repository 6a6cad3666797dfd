---
# NHC must be installed, and most of its checks need root. It stops at the first check that fails: with -a, it would
# not count a check that is misspelt.
# NHC reads the site's settings after its arguments, so they are read here first, and then overridden. It must answer
# for this run, not for an earlier one, and leave the node's state in the scheduler alone.
- name: nhc
  run: |
    mkdir -p settings && cat > settings/nhc <<'END'
    for site in /etc/default/nhc /etc/sysconfig/nhc; do
      if [ -f "$site" ]; then . "$site"; fi
    done
    DETACHED_MODE=0 NHC_CHECK_ALL=0 MARK_OFFLINE=0 OFFLINE_NODE=: ONLINE_NODE=: LOGFILE=- TIMEOUT=120
    checks=${CONFFILE:-${CONFDIR:-/etc/nhc}/nhc.conf}
    if [ ! -r "$checks" ]; then echo "NHC would check nothing, because $checks cannot be read."; exit 127; fi
    END
    PATH="$PATH:/usr/sbin" nhc SYSCONFIGDIR=settings
  timeout_s: 150
