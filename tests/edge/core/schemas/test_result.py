import json

import numpy as np

from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.result import Match, Result
from siamese_edge.edge.core.schemas.result import ResultPayload
from siamese_edge.edge.core.types import Box

REJECT = Result(
    source="part.png",
    verdict="nok",
    score=4.5,
    threshold=3.0,
    fault="dent",
    matches=(Match("dent", 0.25, "0123456789abcdef"),),
    box=Box(1, 2, 3, 4),
    trigger=17,
    recipe="flange",
    revision=2,
    backend="cpu-int8",
    profile="accurate",
    latency_ms=12.5,
    heat=np.ones((2, 2), np.float32),
    embedding=np.ones(3, np.float32),
)
ERROR = Result("part.png", "error", reason="The image is blurred.", reason_code=ReasonCode.IMAGE_BLURRED)


def serialize_result(result):
    return json.loads(json.dumps(result.to_dict()))


def test_result_json_has_exactly_the_published_keys():
    assert serialize_result(REJECT) == {
        "source": "part.png",
        "verdict": "nok",
        "score": 4.5,
        "threshold": 3.0,
        "fault": "dent",
        "matches": [{"fault": "dent", "distance": 0.25, "exemplar": "0123456789abcdef"}],
        "box": [1, 2, 3, 4],
        "reason": None,
        "reason_code": None,
        "trigger": 17,
        "recipe": "flange",
        "revision": 2,
        "backend": "cpu-int8",
        "profile": "accurate",
        "latency_ms": 12.5,
    }
    assert serialize_result(ERROR).keys() == REJECT.to_dict().keys() == ResultPayload.__required_keys__
    assert serialize_result(ERROR)["reason_code"] == "image_blurred"


def test_result_survives_a_json_round_trip_with_additional_keys():
    for result in (REJECT, ERROR):
        assert Result.from_dict({**serialize_result(result), "seq": 1}) == result


def test_stored_result_without_a_profile_is_readable():
    payload = serialize_result(REJECT)
    del payload["profile"]
    assert Result.from_dict(payload).profile is None


def test_stored_error_without_a_known_reason_code_is_unspecified():
    payload = serialize_result(ERROR)
    assert Result.from_dict({**payload, "reason_code": "from_a_later_release"}).reason_code == ReasonCode.UNSPECIFIED
    del payload["reason_code"]
    assert Result.from_dict(payload).reason_code == ReasonCode.UNSPECIFIED
