"""The protocols that carry triggers, commands and results."""
