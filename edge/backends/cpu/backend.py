"""The CPU back end. Each call uses one core, so frames on several threads use several."""

import hashlib
import platform
from pathlib import Path
from typing import Literal

from ...core.types import Size
from ...model.bundle import Bundle, EncoderKind, Variant
from ...model.interface import Encoder, MatcherSpec
from ...model.reference import ReferenceMatcher
from ..weak_cache import WeakCache


class CpuBackend:
    """Runs encoders on OpenVINO on x86-64, where it is the faster runtime, and on ONNX Runtime elsewhere."""

    def __init__(self, name: Literal["cpu-int8", "cpu-fp32"], bundle: Bundle, cache_directory: Path) -> None:
        self.name: str = name
        self.bundle = bundle
        if platform.machine() == "x86_64":  # the same condition as the dependency's marker in setup.cfg
            from .openvino_encoder import OpenVinoRuntime

            self._runtime = OpenVinoRuntime(cache_directory / "openvino")
        else:
            from .onnxruntime_encoder import OnnxRuntime

            self._runtime = OnnxRuntime()
        self._variant: Variant = "int8-cpu" if name == "cpu-int8" else "fp32"
        self._primary_model = bundle.read_model(self._variant)
        key_parts = bundle.get_sha256(self._variant), self._runtime.platform
        self.fingerprint = hashlib.sha256(repr(key_parts).encode()).hexdigest()[:16]
        self._encoders: WeakCache[tuple[str, Size], Encoder] = WeakCache()

    def load_encoder(self, kind: EncoderKind, tile_size: Size) -> Encoder:
        """The transformer runs in FP32 on both CPU back ends, since INT8 would lower its accuracy."""
        encoder_bundle, is_primary = self.bundle.get_encoder(kind), kind == EncoderKind.PRIMARY
        model_hash = encoder_bundle.get_sha256(self._variant if is_primary else "fp32")

        def create_encoder() -> Encoder:
            model = self._primary_model if is_primary else encoder_bundle.read_model("fp32")
            return self._runtime.compile_encoder(model, tile_size)

        return self._encoders.get_or_create((model_hash, tile_size), create_encoder)

    def create_matcher(self, spec: MatcherSpec) -> ReferenceMatcher:
        return ReferenceMatcher(spec)
