"""The inspection model: a recipe's gallery, and the computation from image tiles to a score and a fault name."""
