"""Types, errors, recipes, results and the schemas of all payloads."""
