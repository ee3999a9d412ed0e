"""Train neural networks on NVIDIA and AMD GPUs, and on any CPU."""
