#!/bin/bash
# A stand-in for nvidia-smi. As the real one does, it lists the GPUs whose device files it may open, whatever
# CUDA_VISIBLE_DEVICES says, and exits with 6 where there is none.
hardware=${0%/usr/bin/*}
answers=()
for device in "$hardware"/dev/nvidia[0-9]; do
  if [ -w "$device" ]; then
    answers+=("$hardware/usr/share/nvidia-smi/${device##*/}")
  fi
done
if [ ${#answers[@]} = 0 ]; then
  echo "No devices were found"
  exit 6
fi
case "$*" in
  "-q -x") echo "<nvidia_smi_log>$(cat "${answers[@]/%/.xml}")</nvidia_smi_log>" ;;
  -L) cat "${answers[@]/%/.name}" | awk '{ print "GPU " NR - 1 ": " $0 }' ;;
  *) echo "Not Supported"; exit 3 ;;
esac
