#!/bin/bash
# The lab's RebootProgram. slurmd runs it. It starts slurmd again, with -b, so that Slurm takes the node for rebooted.
# It is copied into each lab's Slurm folder, where HOST.reboots counts the reboots, and HOST.at-boot may mend a fault.
host=$(dirname "$0")/$(hostname)

reboot_node() {
  local slurmd
  slurmd=$(cat "$host.pid")
  kill "$slurmd"
  while [ -e "/proc/$slurmd" ]; do sleep 0.1; done
  sleep 1  # Slurm compares the times of the request and the boot in whole seconds
  cat /proc/sys/kernel/random/uuid > "$host.boot_id"
  mount --bind "$host.boot_id" /proc/sys/kernel/random/boot_id
  echo >> "$host.reboots"
  [ ! -e "$host.at-boot" ] || sh "$host.at-boot"
  bash "$host.start" -b
}

export PATH=/usr/sbin:/usr/bin:/sbin:/bin host
export -f reboot_node
setsid --fork bash -c reboot_node < /dev/null > "$host.reboot.log" 2>&1
