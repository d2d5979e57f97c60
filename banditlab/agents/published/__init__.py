"""Agents that do what a paper says and nothing else. Each file can be read beside its paper."""
