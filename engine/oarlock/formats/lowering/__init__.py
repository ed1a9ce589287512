"""Lowers Paddle's ops to Oarlock's. The entries are in `families`, and `registry` says how to add one."""

from oarlock.formats.lowering.node import Node
from oarlock.formats.lowering.registry import Results, lowers

__all__ = ["Node", "Results", "lowers"]
