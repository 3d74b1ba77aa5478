import numpy as np

from siamese_edge.edge.core.record import Inspection
from siamese_edge.edge.runtime.recent_inspections import MAX_TOTAL_BYTES, RecentInspectionBuffer
from tests.support.records import make_record


def test_buffer_evicts_oldest_frames_beyond_its_byte_limit():
    buffer, frame = RecentInspectionBuffer(), np.zeros(MAX_TOTAL_BYTES // 2, np.uint8)
    for result_id in range(5):
        buffer.add(Inspection(make_record(result_id), frame))
    assert [inspection.record.id for inspection in buffer.inspections] == [4, 3]
