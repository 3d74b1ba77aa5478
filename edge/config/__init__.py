"""The models of station.yaml, and their loader."""
