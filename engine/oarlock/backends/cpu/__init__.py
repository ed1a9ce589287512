"""The `cpu` backend: C++ vector kernels, the launchers that describe them to the runtime, and passes of its own."""
