"""Policies: from a posterior to a choice of arm. Each has its own file."""
