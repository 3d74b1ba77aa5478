"""`tensorrt` for a machine without a GPU.

The parser and builder are TensorRT-RTX's, which work without one. Its runtime does not, so a plan here is the ONNX
model that the real builder accepted, with the layers that it logged, and ONNX Runtime runs it.
"""

import ctypes
import json
import os
import pickle
import re
import warnings

import numpy as np
import onnx
import onnxruntime
import tensorrt_rtx_bindings as rtx
from tensorrt_rtx_bindings import *  # noqa: F403

__version__ = os.environ.get("EMULATED_TENSORRT", "10.3.0")
warnings.filterwarnings("ignore", message=".*Timing cache operations are no-ops")
driver = ctypes.CDLL("libcuda.so.1")
LAYER_PATTERN = re.compile(
    r"^Name: (.*?), LayerType: (\w+), Inputs: \[ \{.*?Datatype: (\w+).*?(?:Metadata: (.*))?$", re.M
)
model_by_network_id = {}


def nptype(dtype):
    return dtype


class OnnxParser(rtx.OnnxParser):
    def __init__(self, network, logger):
        super().__init__(network, logger)
        self.network = network

    def parse(self, model):
        model_by_network_id[id(self.network)] = model
        return super().parse(model)


class Builder(rtx.Builder):
    def __init__(self, logger):
        super().__init__(logger)
        self.captured_logger = logger

    def build_serialized_network(self, network, config):
        lines, log = [], self.captured_logger.log
        self.captured_logger.log = lambda severity, message: (lines.append(message), log(severity, message))[1]
        try:
            plan = super().build_serialized_network(network, config)
        finally:
            del self.captured_logger.log
        assert not any(network.get_input(i).is_shape_tensor for i in range(network.num_inputs)), "shape tensor input"
        layers = [
            {"Name": name, "LayerType": layer_type, "Inputs": [{"Datatype": datatype}], "Metadata": metadata}
            for name, layer_type, datatype, metadata in LAYER_PATTERN.findall("\n".join(lines))
        ]
        return plan and pickle.dumps((__version__, model_by_network_id.pop(id(network)), layers))


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, serialized_engine):
        version, model, layers = pickle.loads(serialized_engine)
        assert version == __version__, "a plan from another release must never be loaded"
        return ICudaEngine(model, layers)


class ICudaEngine:
    def __init__(self, model, layers):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session, self._layers = onnxruntime.InferenceSession(model, options), layers
        graph = onnx.load_from_string(model).graph
        self._inputs = {tensor.name: tensor.shape for tensor in self._session.get_inputs()}
        self._outputs = [tensor.name for tensor in graph.output]
        self._dtypes = {
            tensor.name: onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)
            for tensor in (*graph.output, *graph.input)
        }

    @property
    def num_io_tensors(self):
        return len(self._dtypes)

    def get_tensor_name(self, index):
        return list(self._dtypes)[index]

    def get_tensor_mode(self, name):
        return rtx.TensorIOMode.INPUT if name in self._inputs else rtx.TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return self._dtypes[name]

    def create_execution_context(self):
        return IExecutionContext(self)

    def create_engine_inspector(self):
        return EngineInspector(self._layers)


class EngineInspector:
    def __init__(self, layers):
        self._layers = layers

    def get_engine_information(self, format):
        return json.dumps({"Layers": self._layers})


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses = engine, {}, {}

    def set_input_shape(self, name, shape):
        self._shapes[name], declared = shape, self._engine._inputs[name]
        return len(shape) == len(declared) and all(a == b or not isinstance(b, int) for a, b in zip(shape, declared))

    def get_tensor_shape(self, name):
        if name not in self._shapes:
            inputs = {key: np.zeros(self._shapes[key], self._engine._dtypes[key]) for key in self._engine._inputs}
            outputs = self._engine._session.run(None, inputs)
            self._shapes |= {key: output.shape for key, output in zip(self._engine._outputs, outputs)}
        return self._shapes[name]

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return True

    def _array(self, name):
        pointer = ctypes.POINTER(np.ctypeslib.as_ctypes_type(self._engine._dtypes[name]))
        return np.ctypeslib.as_array(ctypes.cast(self._addresses[name], pointer), self._shapes[name])

    def execute_async_v3(self, stream_handle):
        if driver.cuStreamSynchronize(ctypes.c_void_p(stream_handle)):
            return False
        outputs = self._engine._session.run(None, {name: self._array(name) for name in self._engine._inputs})
        for name, output in zip(self._engine._outputs, outputs):
            self._array(name)[...] = output
        return True
