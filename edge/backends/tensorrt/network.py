"""An ONNX model with the input shapes and the precision for which an engine is built."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import onnx

Precision = Literal["unchanged", "fp16", "fp16-matmul"]
"""`fp16` converts `FP16_OPERATORS`, for a convolutional network. `fp16-matmul` converts `MATRIX_OPERATORS` alone."""

MATRIX_OPERATORS = {"MatMul", "Gemm", "Conv"}
FP16_OPERATORS = {"Conv", "Relu", "Clip", "Add", "Pad", "MaxPool"}  # the sums of a normalization would overflow FP16


@dataclass(frozen=True)
class Network:
    name: str
    """For messages."""
    model: bytes
    input_shapes: Mapping[str, tuple[int, ...]]
    """The engine fixes these inputs' shapes. The dynamic axes of all other inputs stay dynamic."""
    precision: Precision = "unchanged"

    def prepare_model(self) -> "onnx.ModelProto":
        """Return the model with the shapes and the precision applied. TensorRT 11 has no builder flag for precision."""
        model = self._parse_model()
        for tensor in model.graph.input:
            for axis, size in zip(tensor.type.tensor_type.shape.dim, self.input_shapes.get(tensor.name, ())):
                axis.dim_value = size
        # TensorRT names a fused layer after its nodes, and `count_int8_convolutions` searches for these names.
        for index, node in enumerate(node for node in model.graph.node if node.op_type == "Conv"):
            node.name = f"convolution.{index}."
        if self.precision == "fp16-matmul":
            _convert_matrix_products_to_fp16(model.graph)
        elif self.precision == "fp16":
            from onnxruntime.transformers.float16 import convert_float_to_float16
            from onnxruntime.transformers.onnx_model import OnnxModel

            fp32_operators = {node.op_type for node in model.graph.node} - FP16_OPERATORS
            model = convert_float_to_float16(model, keep_io_types=True, op_block_list=list(fp32_operators))
            OnnxModel.graph_topological_sort(model.graph)
        return model

    def count_convolutions(self) -> int:
        return sum(node.op_type == "Conv" for node in self._parse_model().graph.node)

    def _parse_model(self) -> "onnx.ModelProto":
        import onnx  # slow to import, and not needed to load a stored engine

        return onnx.load_from_string(self.model)


def _convert_matrix_products_to_fp16(graph: "onnx.GraphProto") -> None:
    """Cast the inputs of each matrix product to FP16, and its output back to FP32.

    Layer norms, softmax and the residual stream stay in FP32, also where they consist of elementary operators.
    TensorRT folds the casts of the weights, and fuses the others with their neighbors.
    """
    from onnx import TensorProto, helper

    nodes = []
    for node in graph.node:
        if node.op_type not in MATRIX_OPERATORS:
            nodes.append(node)
            continue
        output = node.output[0]
        for index, name in enumerate(list(node.input)):
            node.input[index] = f"{output}.fp16_input_{index}"
            nodes.append(helper.make_node("Cast", [name], [node.input[index]], to=TensorProto.FLOAT16))
        node.output[0] = f"{output}.fp16"
        nodes += [node, helper.make_node("Cast", [node.output[0]], [output], to=TensorProto.FLOAT)]
    converted = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    graph.CopyFrom(converted)


def count_int8_convolutions(layers: Iterable[Mapping[str, Any]]) -> int:
    """Return how many convolutions have an INT8 input, from the `layers` that the engine inspector reports."""
    names: set[str] = set()
    for layer in layers:
        layer_type = layer.get("LayerType", "").lower()
        if any(word in layer_type for word in ("conv", "correlation", "gemm", "fusion")):
            # The key is "Format/Datatype" in TensorRT 10 and "Datatype" in 11.
            datatype = json.dumps([value for key, value in layer["Inputs"][0].items() if key.endswith("Datatype")])
            if re.search(r"\bInt8\b", datatype, re.IGNORECASE):
                names.update(re.findall(r"convolution\.\d+\.", layer["Name"] + layer.get("Metadata", "")))
    return len(names)
