"""Training on several GPUs and machines, under mpiexec or srun."""

from crosstrain._distribution.data_parallel import DataParallel, distribution, set_distribution

__all__ = ["DataParallel", "distribution", "set_distribution"]
