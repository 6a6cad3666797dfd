---
# The current Slurm allocation, reached through srun. For more: ansible-doc -t inventory gpufleet.preflight.slurm
plugin: gpufleet.preflight.slurm
