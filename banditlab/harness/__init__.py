"""Experiments: what to run, the loop, the workers, the run folder and the results."""
