"""The Sparkplug B transport."""
