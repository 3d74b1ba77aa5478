"""Single-threaded execution of an ONNX model on ONNX Runtime."""

from collections.abc import Mapping
from typing import Any

import onnxruntime
from numpy.typing import NDArray


class OnnxSession:
    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3  # errors only
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._input_names = [tensor.name for tensor in self._session.get_inputs()]
        self._output_names = [tensor.name for tensor in self._session.get_outputs()]

    def run(self, tensors: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        """Return the model's outputs by name. Entries of `tensors` that are not inputs of the model are ignored."""
        inputs = {name: tensors[name] for name in self._input_names}
        return dict(zip(self._output_names, self._session.run(None, inputs)))
