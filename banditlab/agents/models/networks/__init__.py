"""Value networks: an architecture, a posterior over its weights, and an arm layout."""
