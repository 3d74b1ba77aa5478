import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siamese_edge.edge.core.failure import Failure
from siamese_edge.edge.core.reason_codes import ReasonCode
from siamese_edge.edge.core.schemas.commands import CommandReply, InvalidCommand, encode_reply, parse_command


@pytest.mark.parametrize(
    "fields",
    [
        {"id": 5, "command": "switch_recipe", "recipe": 3},
        {"id": "a", "command": "switch_recipe", "recipe": "007"},
        {"id": None, "command": "teach", "result": 1799143842123, "label": "scratch", "box": [410, 220, 60, 35]},
        {"id": 5, "command": "reset_counters", "lot": "4711"},
        {"id": 5, "command": "resend_history", "after": 0},
    ],
)
def test_command_has_exactly_the_documented_keys(fields):
    assert parse_command(json.dumps(fields).encode() + b"\0\0").model_dump(mode="json") == fields


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (CommandReply(None), '{"id": null, "done": true}'),
        (CommandReply(5, recipe_number=3, revision=0), '{"id": 5, "done": true, "recipe": 3, "revision": 0}'),
        (
            CommandReply("a", recipe_number=3, revision=12, misclassified_exemplar_count=0),
            '{"id": "a", "done": true, "recipe": 3, "revision": 12, "inseparable": 0}',
        ),
        (
            CommandReply(5, Failure(ReasonCode.COMMAND_FAILED, "Cause.")),
            '{"id": 5, "done": false, "reason": "Cause.", "reason_code": "command_failed"}',
        ),
    ],
)
def test_reply_has_exactly_the_documented_keys(reply, expected):
    assert encode_reply(reply) == expected


def test_invalid_command_keeps_its_id_and_names_the_field():
    command = parse_command(b'{"id": 9, "command": "teach", "result": -1, "label": "good"}')
    assert (command.id, command.command, command.failure.reason_code) == (9, "teach", "invalid_command")
    assert "at result" in command.failure.message


@given(st.binary() | st.dictionaries(st.sampled_from(["id", "command"]), st.lists(st.none()) | st.text()))
def test_arbitrary_payload_is_an_invalid_command(payload):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    assert isinstance(parse_command(data), InvalidCommand)
