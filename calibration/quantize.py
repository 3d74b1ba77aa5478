"""Static INT8 quantization. One set of calibration images yields a model for the CPU and one for TensorRT."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..edge.core.types import Image
from ..edge.model.bundle import Bundle, Variant
from ..edge.preprocessing.tiler import convert_to_encoder_input, resize_image
from .samples import generate_images

# isort: split
# Imported after `edge`, which disables ONNX Runtime's telemetry.
from onnxruntime.quantization import CalibrationDataReader, QuantType, quant_pre_process, quantize_static

QUANTIZATION_OPTIONS: dict[Variant, dict[str, Any]] = {
    # Without VNNI, a CPU accumulates pairs of products in 16 bits. 7-bit weights cannot overflow that.
    "int8-cpu": {
        "op_types_to_quantize": ["Conv", "Add", "Clip", "Relu"],
        "activation_type": QuantType.QUInt8,
        "reduce_range": True,
    },
    # TensorRT requires symmetric signed ranges and float biases. It fuses a layer only if its output stays float.
    "int8-tensorrt": {
        "op_types_to_quantize": ["Conv"],
        "activation_type": QuantType.QInt8,
        "extra_options": {
            "ActivationSymmetric": True,
            "WeightSymmetric": True,
            "QuantizeBias": False,
            "OpTypesToExcludeOutputQuantization": ["Conv"],
        },
    },
}


class _ImageReader(CalibrationDataReader):
    def __init__(self, images: Sequence[Image]) -> None:
        self._inputs = ({"image": convert_to_encoder_input(image)} for image in images)

    def get_next(self) -> Any:
        return next(self._inputs, None)


def calibrate_bundle(bundle: Bundle, output_directory: Path, images: Iterable[Image] | None = None) -> Bundle:
    """Write `bundle` with newly calibrated INT8 models to `output_directory`, which may be `bundle.directory`.

    `images` are uint8 gray or BGR tiles whose sides are multiples of 16. The default is `generate_images()`.
    """
    input_size = bundle.manifest.input_size
    images = generate_images() if images is None else images
    samples = [resize_image(image, input_size) if input_size else image for image in images]
    models: dict[Variant, bytes] = {}
    logging.getLogger().addHandler(logging.NullHandler())  # the quantizer logs to the root logger
    with tempfile.TemporaryDirectory() as work_directory:
        original, optimized, quantized = (
            Path(work_directory, f"{name}.onnx") for name in ("original", "optimized", "quantized")
        )
        original.write_bytes(bundle.read_model("fp32"))
        quant_pre_process(original, optimized, skip_symbolic_shape=True)
        for variant, options in QUANTIZATION_OPTIONS.items():
            quantize_static(optimized, quantized, _ImageReader(samples), per_channel=True, **options)
            models[variant] = quantized.read_bytes()
    if output_directory.resolve() != bundle.directory.resolve():
        bundle.copy_to(output_directory)
    return Bundle.write(output_directory, bundle.manifest, models)
