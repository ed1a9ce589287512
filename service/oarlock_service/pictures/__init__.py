"""Pictures in, boxes and text out.

files/       a file's bytes -> pages of upright RGB pixels
recipe       pixels -> tensors, by the `steps` that `sidecars` reads and `preparing` applies
tasks/       one module for each task: its keys, its side-car, and its outputs -> `findings`
text/        what the text tasks do around their models: scale, tiles, outlines, crops and order
reading      those in a row, for a model or a pipeline
"""
