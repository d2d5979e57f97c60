"""From raw contexts to what a model reads."""
