"""Guards: wrappers that protect a model and a policy from what real data does."""
