"""What a request asks of a GPU, counted without one, and all that is measured on a machine that has one."""
