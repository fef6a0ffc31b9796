"""Arrays of numbers: the container, folds, moments and wild values."""
