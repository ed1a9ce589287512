"""Measurements of a running server, over loopback."""
