"""The learner: replay, scaling and the update schedule."""
