"""The command line and HTTP service. The commands, the routes and `predictor` are public, and nothing else."""
