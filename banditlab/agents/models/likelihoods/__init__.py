"""Likelihoods: how a reward comes about, given a model's output. Each has its own file."""
