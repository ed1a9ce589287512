"""What the engine benchmarks share: the models, the engines, and the way they take turns."""
