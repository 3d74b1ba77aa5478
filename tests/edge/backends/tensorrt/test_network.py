import numpy as np
import onnx

from siamese_edge.edge.backends.tensorrt.network import Network, count_int8_convolutions
from siamese_edge.edge.model.onnx_session import OnnxSession


def create_layer_report(name, layer_type, metadata="", **datatype):
    return {
        "Name": name,
        "LayerType": layer_type,
        "Inputs": [{"Name": "Int8 in name only", **datatype}],
        "Metadata": metadata,
    }


def test_only_convolutions_with_int8_inputs_are_counted_in_tensorrt_10_and_11_reports():
    tensorrt_10_key = "Format/Datatype"
    layers = [
        create_layer_report(
            "Reformatting CopyNode for Input Tensor 0 to convolution.0.",
            "Reformat",
            **{tensorrt_10_key: "Row major Int8 format"},
        ),
        create_layer_report("convolution.0. + Relu", "CaskConvolution", **{tensorrt_10_key: "Row major linear FP32"}),
        create_layer_report(
            "w + convolution.1. + Clip",
            "CaskConvolution",
            **{tensorrt_10_key: "Thirty-two wide channel vectorized Int8 format"},
        ),
        create_layer_report("convolution.2. || convolution.3.", "CaskGemmConvolution", **{tensorrt_10_key: "Int8"}),
        create_layer_report("__myl_Conv_myl0_5", "correlation", "[ONNX Layer: convolution.11.]", Datatype="Int8"),
        create_layer_report("convolution.12._myl0_6", "correlation", Datatype="UInt8"),
        {"Name": "weights", "LayerType": "Constant", "Inputs": []},
    ]
    assert count_int8_convolutions(layers) == 4


def test_fp16_matmul_precision_keeps_all_other_tensors_in_fp32():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        attention (float[n, 4] tokens) => (float[n, 4] output) {
            squares = Mul(tokens, tokens)
            variance = ReduceMean <axes = [1]> (squares)
            std = Sqrt(variance)
            normalized = Div(tokens, std)
            keys = Transpose(normalized)
            logits = MatMul(normalized, keys)
            weights = Softmax(logits)
            output = MatMul(weights, normalized)
        }""").SerializeToString()
    prepared = Network("attention", model, {"tokens": (3, 4)}, "fp16-matmul").prepare_model()
    graph = onnx.shape_inference.infer_shapes(prepared, strict_mode=True).graph
    fp16_names = {info.name for info in graph.value_info if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16}
    assert {node.op_type for node in graph.node if fp16_names & {*node.input, *node.output}} == {"Cast", "MatMul"}
    tokens = np.random.default_rng(0).normal(0, 1000, (3, 4)).astype(np.float32)  # the squares would overflow FP16
    expected, actual = (OnnxSession(data).run({"tokens": tokens}) for data in (model, prepared.SerializeToString()))
    np.testing.assert_allclose(actual["output"], expected["output"], atol=0.01)
