"""Selection of the past results that are most useful to label."""

from collections.abc import Container, Sequence

import numpy as np

from ..core.record import Record
from ..core.types import UNKNOWN, Float32Array
from ..storage.history.result_filter import ResultFilter
from ..storage.history.search import History

MAX_UNKNOWN_FAULT_RESULTS = 120
MAX_CLUSTER_COUNT = 8
MIN_CLUSTER_SIMILARITY = 0.75
"""Two clusters are merged while the mean cosine similarity between their members is at least this."""

MAX_SEARCHED_RESULTS = 1000
MAX_BORDERLINE_RESULTS = 18
MAX_BORDERLINE_MARGIN = 0.5
"""The largest distance of a normalized score from the threshold, which is at 1. A typical good part is at 0."""


def cluster_unknown_faults(history: History, recipe_number: int, reviewed_ids: Container[int]) -> list[list[Record]]:
    """Return clusters of the recipe's latest rejects with an unknown fault, the largest first."""
    result_filter = ResultFilter(fault=UNKNOWN, recipe_number=recipe_number, with_image=True)
    records: list[Record] = []
    embeddings: list[Float32Array] = []
    for record in _list_unreviewed(history, result_filter, MAX_UNKNOWN_FAULT_RESULTS, reviewed_ids):
        entry = history.get_entry(record.id)  # listed entries have no embedding
        embedding = entry.record.result.embedding if entry else None
        # An embedding of another size than the newest comes from an earlier encoder.
        if embedding is not None and (not embeddings or embedding.size == embeddings[0].size):
            records.append(record)
            embeddings.append(embedding)
    return [[records[index] for index in cluster] for cluster in cluster_embeddings(embeddings)[:MAX_CLUSTER_COUNT]]


def find_borderline_results(history: History, recipe_number: int, reviewed_ids: Container[int]) -> list[Record]:
    """Return the recipe's recent results whose scores are nearest to the threshold, the nearest first."""
    result_filter = ResultFilter(recipe_number=recipe_number, with_image=True)
    records = _list_unreviewed(history, result_filter, MAX_SEARCHED_RESULTS, reviewed_ids)

    def compute_margin(record: Record) -> float:
        return np.inf if record.normalized_score is None else abs(record.normalized_score - 1)

    nearest_records = sorted(records, key=compute_margin)[:MAX_BORDERLINE_RESULTS]
    return [record for record in nearest_records if compute_margin(record) <= MAX_BORDERLINE_MARGIN]


def cluster_embeddings(embeddings: Sequence[Float32Array]) -> list[list[int]]:
    """Cluster unit vectors of shape (dimensions,) by average linkage, and return lists of indices, the largest first.

    Within a cluster, the indices are in descending order of similarity to its centroid.
    """
    from scipy.cluster.hierarchy import fclusterdata  # imported lazily, because it takes 30 MB of memory

    if len(embeddings) < 2:
        return [[0]] if embeddings else []
    vectors = np.stack(embeddings)
    cluster_ids = fclusterdata(vectors, 1 - MIN_CLUSTER_SIMILARITY, "distance", metric="cosine", method="average")
    clusters = []
    for cluster_id in np.unique(cluster_ids):
        indices = np.flatnonzero(cluster_ids == cluster_id)
        clusters.append(indices[np.argsort(-vectors[indices] @ vectors[indices].mean(axis=0))].tolist())
    return sorted(clusters, key=len, reverse=True)


def _list_unreviewed(
    history: History, result_filter: ResultFilter, limit: int, reviewed_ids: Container[int]
) -> list[Record]:
    entries = history.list_entries(result_filter, limit=limit)
    return [entry.record for entry in entries if entry.record.id not in reviewed_ids]
