"""Training data: loading, splits, augmentation and batch sampling."""
