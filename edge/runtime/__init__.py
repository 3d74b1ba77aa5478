"""The daemon: inspection loop, recipe manager, health, alerts and commands."""
