"""From a request's tensors to a worker thread and back."""
