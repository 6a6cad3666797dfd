---
# This needs GPUs. Build rccl-tests with MPI=1 and put all_reduce_perf beside this file.
- name: rccl-tests
  push: [all_reduce_perf]
  run: LD_LIBRARY_PATH="/opt/rocm/lib:$LD_LIBRARY_PATH" ./all_reduce_perf -b 256M -e 8G -f 2 -g 1 -c 1
  launch: mpi
  figure: nccl-tests
