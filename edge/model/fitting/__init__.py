"""Fits a gallery to a recipe's exemplars. Start at `builder.py`. Inspection does not import this package."""
