"""Logs: reading them, evaluating policies on them, and training agents from them."""
