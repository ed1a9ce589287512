"""Request bodies to tensors, and tensors to reply bodies. Nothing here knows of sockets or the event loop."""
