"""What only files and options from older releases need. Nothing else is built on it."""
