"""The TensorRT back end. It compares every encoder and matcher with the CPU before it returns it."""

import hashlib
from pathlib import Path
from typing import Literal

from ...core.types import Size
from ...model.bundle import Bundle, EncoderKind, Variant
from ...model.gallery import Gallery
from ...model.interface import MatcherSpec
from ..weak_cache import WeakCache
from .checks import check_encoder, check_matcher, create_test_tile, load_kernels
from .device import open_gpu
from .encoder import GpuEncoder
from .engines import EngineCache
from .matcher import GpuMatcher
from .network import Network


class TensorRtBackend:
    """Create it with `open_backend`, which first checks that there is a usable GPU."""

    def __init__(self, name: Literal["tensorrt-int8", "tensorrt-fp16"], bundle: Bundle, cache_directory: Path) -> None:
        self.name: str = name
        self.bundle = bundle
        self.gpu = open_gpu()
        self.engines = EngineCache(self.gpu, cache_directory / "engines")
        self._variant: Variant = "int8-tensorrt" if name == "tensorrt-int8" else "fp32"
        self._primary_model = bundle.read_model(self._variant)
        key_parts = name, bundle.get_sha256(self._variant), self.engines.platform
        self.fingerprint = hashlib.sha256(repr(key_parts).encode()).hexdigest()[:16]
        self._encoders: WeakCache[tuple[str, Size], GpuEncoder] = WeakCache()

    def load_encoder(self, kind: EncoderKind, tile_size: Size) -> GpuEncoder:
        """Builds the engine if none is stored, which takes minutes. Raises UserError if it differs from the CPU."""
        encoder_bundle = self.bundle.get_encoder(kind)

        def create_encoder() -> GpuEncoder:
            shapes = {"image": (1, tile_size.height, tile_size.width, 3)}
            if kind == EncoderKind.TRANSFORMER:  # on both back ends, since INT8 would lower its accuracy
                variant, model = "fp32", encoder_bundle.read_model("fp32")
                network = Network(f"transformer for {tile_size} pixels", model, shapes, "fp16-matmul")
            else:
                variant, precision = self._variant, "fp16" if self._variant == "fp32" else "unchanged"
                network = Network(f"encoder for {tile_size} pixels", self._primary_model, shapes, precision)
            encoder = GpuEncoder(self.engines, network)
            check_encoder(encoder, tile_size, encoder_bundle, variant)
            return encoder

        return self._encoders.get_or_create((encoder_bundle.id, tile_size), create_encoder)

    def create_matcher(self, spec: MatcherSpec) -> GpuMatcher:
        """Raises UserError if the matcher or a kernel differs from the CPU."""
        encoder = self.load_encoder(spec.encoder_kind, spec.tile_size)
        matcher = GpuMatcher(self.engines, load_kernels(self.gpu), spec, encoder.output.shape)
        check_matcher(matcher, spec, encoder)  # this first run also allocates pinned memory and loads CUDA modules
        return matcher

    def count_int8_convolutions(self) -> dict[Size, tuple[int, int]]:
        """Return the primary encoder's number of INT8 convolutions and of all convolutions, by loaded tile size."""
        return {
            tile_size: encoder.count_convolutions()
            for (bundle_id, tile_size), encoder in self._encoders.get_live_items().items()
            if bundle_id == self.bundle.id
        }

    def measure_stage_times(self, gallery: Gallery, repeat_count: int) -> dict[str, float]:
        """Return each stage's median time for one tile in ms. The transformer's stages start with `transformer_`."""
        times_ms = {}
        for scorer in gallery.scorers:
            spec = scorer.matcher_spec
            prefix = "transformer_" if spec.encoder_kind == EncoderKind.TRANSFORMER else ""
            embeddings = self.load_encoder(spec.encoder_kind, spec.tile_size).encode(create_test_tile(spec.tile_size))
            for stage, time_ms in self.create_matcher(spec).measure_stage_times(embeddings, repeat_count).items():
                times_ms[prefix + stage] = time_ms
        return times_ms
