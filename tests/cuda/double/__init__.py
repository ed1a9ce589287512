"""A strict stand-in for CuPy and the driver, whose kernels really run, on the host."""
