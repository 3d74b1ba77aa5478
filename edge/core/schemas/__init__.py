"""The explicit form of each payload that leaves the process. No key is derived from a Python field name."""
