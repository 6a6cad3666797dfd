---
# This needs GPUs. Build nccl-tests with MPI=1 and put all_reduce_perf beside this file.
- name: nccl-tests
  push: [all_reduce_perf]
  run: ./all_reduce_perf -b 256M -e 8G -f 2 -g 1 -c 1
  launch: mpi
  figure: nccl-tests
