"""What runs in a child process: the readers of files whose cost cannot be told from their headers.

The child starts this package on its own, as `python -m readers`, so that it loads neither NumPy nor Oarlock.
Imports here are therefore relative, and never leave the package. The server shares `limits`, `link` and `upright`.
"""
