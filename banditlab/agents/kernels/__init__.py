"""Compiled arithmetic on plain arrays. Torch and NumPy are the references in the tests."""
