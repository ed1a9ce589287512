"""Lowers Paddle's ops to Oarlock's. `registry` says how to add one; each family's entries have a module."""

from oarlock.formats.lowering.node import Node
from oarlock.formats.lowering.registry import Results, lowers

__all__ = ["Node", "Results", "lowers"]
