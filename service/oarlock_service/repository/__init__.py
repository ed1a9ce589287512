"""Which models there are, and their life from folder to unloading."""
