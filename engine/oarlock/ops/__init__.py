"""Oarlock's op set, a module for each family. Axes are never negative here, and pictures are always NCHW."""
