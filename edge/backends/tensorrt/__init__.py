"""The back ends `tensorrt-int8` and `tensorrt-fp16`. `probe.find_gpu_error` tells whether they can be used."""
