"""What each column is: numbers, categories, times, targets, or of no use."""
