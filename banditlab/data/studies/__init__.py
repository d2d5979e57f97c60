"""The studies' own readers."""
