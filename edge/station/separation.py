"""Decides from held-out scores whether a gallery separates good from faulty parts well enough."""

from ..model.gallery import Gallery

MIN_FAULT_COUNT = 6
MIN_SEPARATION = 2.0
"""In score units, which are standard deviations of the held-out good exemplars."""


def compute_separation(gallery: Gallery) -> float | None:
    """Return the lowest held-out fault score minus the highest held-out good score, or None if either is missing."""
    scored = [(scores.is_good, scores.held_out_score) for scores in gallery.exemplar_scores]
    good_scores = [score for is_good, score in scored if is_good and score is not None]
    fault_scores = [score for is_good, score in scored if not is_good and score is not None]
    return min(fault_scores) - max(good_scores) if good_scores and fault_scores else None


def is_separation_sufficient(gallery: Gallery) -> bool:
    fault_count = sum(not scores.is_good for scores in gallery.exemplar_scores)
    separation = compute_separation(gallery)
    return fault_count >= MIN_FAULT_COUNT and separation is not None and separation >= MIN_SEPARATION


def describe_separation(gallery: Gallery) -> str:
    """Return the figures behind `is_separation_sufficient`, as a clause."""
    fault_count = sum(not scores.is_good for scores in gallery.exemplar_scores)
    if fault_count < MIN_FAULT_COUNT:
        return f"{fault_count} fault exemplars are too few to show that fast is sufficient ({MIN_FAULT_COUNT} needed)"
    return (
        f"with fast, the lowest held-out fault score minus the highest good score is "
        f"{compute_separation(gallery) or 0:.1f} ({MIN_SEPARATION:g} needed)"
    )
