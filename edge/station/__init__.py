"""An open station, and the validated, audited changes to its recipes and encoder."""
