"""The values of the `backend` key in station.yaml."""

from typing import Literal

BackendName = Literal["cpu-int8", "cpu-fp32", "tensorrt-int8", "tensorrt-fp16"]
