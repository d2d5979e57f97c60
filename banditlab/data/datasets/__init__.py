"""The public data sets behind the built-in environments."""
