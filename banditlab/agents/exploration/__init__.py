"""Exploration rules: from a posterior to a choice of arm. Each rule has its own file."""
