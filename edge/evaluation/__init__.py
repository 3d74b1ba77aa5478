"""Measuring a recipe's error rates on labeled images, and reporting them."""
