"""The back ends `cpu-int8` and `cpu-fp32`."""
