"""Trigger modes: they select the frames to inspect and queue them as jobs."""
