"""The latest frames, exactly as inspected, so that any of them can be taught."""

from ..core.record import Inspection

MAX_FRAME_COUNT = 50
MAX_TOTAL_BYTES = 48 * 2**20
"""The newest frame is kept even if it alone is larger."""


class RecentInspectionBuffer:
    """One thread adds. Any thread may read without a lock, because `inspections` is replaced atomically."""

    def __init__(self) -> None:
        self.inspections: tuple[Inspection, ...] = ()
        """Newest first."""

    @property
    def latest(self) -> Inspection | None:
        return next(iter(self.inspections), None)

    def add(self, inspection: Inspection) -> None:
        retained, total_bytes = [], 0
        for candidate in (inspection, *self.inspections[: MAX_FRAME_COUNT - 1]):
            total_bytes += 0 if candidate.image is None else candidate.image.nbytes
            if retained and total_bytes > MAX_TOTAL_BYTES:
                break
            retained.append(candidate)
        self.inspections = tuple(retained)

    def get(self, result_id: int) -> Inspection | None:
        return next((inspection for inspection in self.inspections if inspection.record.id == result_id), None)
