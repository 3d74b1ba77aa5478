"""Fits one scorer's anomaly detector: its memory bank, its positional model and a projection head for each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.types import Float32Array
from ...utils.parallel import map_in_order
from ..memory_bank import MEMORY_BANK_SIZE, IndexArray, MemoryBank
from ..nearest_neighbors import NearestNeighborIndex
from ..projection_head import ProjectionHead
from .build_cache import BuildCache
from .folds import FOLD_COUNT
from .head_training import train_head
from .pair_mining import NearestNeighborResult, mine_pairs, search_sample
from .positional_model import PositionalModel
from .samples import EncodedExemplars, Sample

CANDIDATE_PATCH_COUNT = 12_000  # good patches from which the memory bank is selected
NO_FOLD = FOLD_COUNT  # as a held-out fold, it matches no exemplar and so selects the final model


@dataclass(frozen=True)
class Detector:
    memory_bank: MemoryBank
    search_index: NearestNeighborIndex
    search_results: list[NearestNeighborResult]
    """One for each sample."""
    positional_model: PositionalModel
    inspection_masks: Float32Array
    """Shape (tiles, patches)."""
    folds: IndexArray
    """Shape (exemplars,)."""
    heads: list[ProjectionHead]
    """Indexed by the held-out fold. The last one, at `NO_FOLD`, was trained on all exemplars."""

    @classmethod
    def fit(cls, encoded: EncodedExemplars, group_ids: IndexArray, folds: IndexArray, cache: BuildCache) -> "Detector":
        """`group_ids` and `folds` have shape (exemplars,)."""
        good_samples = [sample for sample in encoded.samples if sample.exemplar.is_good]
        nominal_samples = [sample for sample in good_samples or encoded.samples if sample.has_nominal_pose]
        key_parts = [(sample.digest, int(group_ids[sample.exemplar_index])) for sample in nominal_samples]
        memory_bank = cache.get_or_compute(MemoryBank, key_parts, lambda: fit_memory_bank(nominal_samples, group_ids))
        if not good_samples:  # a single zero row measures distances from the mean of the fault exemplars
            zero_row = np.zeros_like(memory_bank.embeddings[:1])
            memory_bank = replace(memory_bank, embeddings=zero_row, group_ids=np.array([-1]))
        tile_count = len(encoded.inspection_masks)
        positional_model = PositionalModel.fit(nominal_samples, memory_bank, tile_count, encoded.grid)
        search_index, search_cache = NearestNeighborIndex(memory_bank.embeddings), cache.with_key(memory_bank)

        def search_other_groups(sample: Sample) -> NearestNeighborResult:
            group_id = group_ids[sample.exemplar_index]
            return search_sample(sample, group_id, memory_bank, search_index, len(good_samples), search_cache)

        search_results = list(map_in_order(search_other_groups, encoded.samples))
        positive_pairs = mine_pairs(search_results, memory_bank, positive=True)
        negative_pairs = mine_pairs(search_results, memory_bank, positive=False)

        def fit_head(held_out_fold: int) -> ProjectionHead:
            if not positive_pairs or not negative_pairs:
                return ProjectionHead.zeros(memory_bank.channel_count)
            training_mask = folds != held_out_fold
            # Training on the memory bank rows of a held-out group would leak that group into its own score.
            held_out_rows = np.isin(memory_bank.group_ids, group_ids[~training_mask])
            return train_head(
                positive_pairs.filter_pairs(training_mask, held_out_rows),
                negative_pairs.filter_pairs(training_mask),
                np.random.default_rng(held_out_fold),
            )

        heads = list(map_in_order(fit_head, range(NO_FOLD + 1)))
        return cls(memory_bank, search_index, search_results, positional_model, encoded.inspection_masks, folds, heads)

    def compute_weights(self, held_out_fold: int) -> dict[str, Float32Array]:
        """Return the graphs' inputs, except the descriptor projection, as fitted without `held_out_fold`."""
        head, rms_norm = self.heads[held_out_fold], np.float32(self.memory_bank.rms_norm)
        embeddings = self.memory_bank.embeddings.astype(np.float32)
        return {
            "whitening": self.memory_bank.whitening,
            "whitening_bias": self.memory_bank.bias,
            "inspection_masks": self.inspection_masks,
            "head_hidden_weights": head.hidden_weights / rms_norm,
            "head_bias": head.bias,
            "head_output_weights": head.output_weights,
            "memory_bank": embeddings,
            "memory_bank_projections": head.embed(embeddings / rms_norm),
            "region_gains": np.array([[1 / rms_norm, 1, 0]], np.float32),
            **self.positional_model.compute_weights(self.folds != held_out_fold),
        }


def fit_memory_bank(samples: Sequence[Sample], group_ids: IndexArray) -> MemoryBank:
    """Fit a memory bank to a random subset of each sample's patches plus its outliers.

    The outliers are the patches farthest from a smaller, preliminary memory bank of the random subset.
    """
    rng = np.random.default_rng(0)
    patches_per_sample = -(-CANDIDATE_PATCH_COUNT // len(samples))
    sample_group_ids = group_ids[[sample.exemplar_index for sample in samples]]

    def fit_to_patches(indices_by_sample: Sequence[IndexArray], size: int) -> MemoryBank:
        patches = [sample.get_embeddings(indices) for sample, indices in zip(samples, indices_by_sample)]
        patch_group_ids = np.repeat(sample_group_ids, [len(indices) for indices in indices_by_sample])
        return MemoryBank.fit(np.concatenate(patches), patch_group_ids, rng, size)

    random_indices = [rng.permutation(np.flatnonzero(sample.patch_mask))[:patches_per_sample] for sample in samples]
    preliminary_bank = fit_to_patches(random_indices, MEMORY_BANK_SIZE // 4)
    search_index = NearestNeighborIndex(preliminary_bank.embeddings)

    def find_outliers(sample: Sample) -> IndexArray:
        indices = np.flatnonzero(sample.patch_mask)
        _, distances = search_index.find_nearest(preliminary_bank.compute_queries(sample.get_embeddings(indices)))
        return indices[np.argsort(-distances)[: max(8, patches_per_sample // 4)]]

    random_count = -(-patches_per_sample * 3 // 4)
    candidate_indices = [
        np.union1d(indices[:random_count], outliers)
        for indices, outliers in zip(random_indices, map_in_order(find_outliers, samples))
    ]
    return fit_to_patches(candidate_indices, MEMORY_BANK_SIZE)
