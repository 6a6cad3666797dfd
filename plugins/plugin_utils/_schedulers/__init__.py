SLURM, KUBERNETES = "slurm", "kubernetes"  # as a report names them
