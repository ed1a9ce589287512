"""NVIDIA GPUs: kernels in CUDA C, compiled at load and driven through CuPy."""
