"""The JSON format of commands and their replies."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt, TypeAdapter, ValidationError

from ..failure import Failure
from ..reason_codes import ReasonCode
from ..strict_model import StrictModel
from ..types import Box

MAX_PAYLOAD_BYTES = 4096
CommandId = int | str | None
ResultId = Annotated[int, Field(ge=0, lt=2**63)]


class _BaseCommand(StrictModel):
    id: StrictInt | str | None = None
    """Chosen by the sender and copied into the reply."""


class SwitchRecipeCommand(_BaseCommand):
    command: Literal["switch_recipe"] = "switch_recipe"
    recipe: StrictInt | str


class TeachCommand(_BaseCommand):
    command: Literal["teach"]
    result: ResultId
    label: str
    box: Box | None = None


class ResetCountersCommand(_BaseCommand):
    command: Literal["reset_counters"]
    lot: str = ""


class ResendHistoryCommand(_BaseCommand):
    command: Literal["resend_history"]
    after: ResultId


_ValidCommand = SwitchRecipeCommand | TeachCommand | ResetCountersCommand | ResendHistoryCommand
_COMMAND_ADAPTER: TypeAdapter[_ValidCommand] = TypeAdapter(Annotated[_ValidCommand, Field(discriminator="command")])


@dataclass(frozen=True)
class InvalidCommand:
    """A payload that failed validation, with the `id` and `command` fields where they could be read."""

    id: CommandId
    command: str | None
    failure: Failure


Command = _ValidCommand | InvalidCommand


@dataclass(frozen=True)
class CommandReply:
    command_id: CommandId
    failure: Failure | None = None
    recipe_number: int | None = None
    revision: int | None = None
    misclassified_exemplar_count: int | None = None


def parse_command(payload: bytes) -> Command:
    """Parse a JSON command. Trailing zero bytes, with which PLCs pad strings, are ignored."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        message = f"The command has {len(payload)} bytes, above the limit of {MAX_PAYLOAD_BYTES}."
    else:
        try:
            return _COMMAND_ADAPTER.validate_json(payload.rstrip(b"\0"))
        except ValidationError as error:
            detail = error.errors()[0]
            location = f" at {detail['loc'][1]}" if len(detail["loc"]) > 1 else ""
            message = (
                f"The command is invalid{location}: {detail['msg']}. "
                "Send JSON whose `command` is switch_recipe, teach, reset_counters or resend_history."
            )
    fields = _parse_json_object(payload[:MAX_PAYLOAD_BYTES].rstrip(b"\0"))
    command_id, name = fields.get("id"), fields.get("command")
    return InvalidCommand(
        command_id if isinstance(command_id, int | str) else None,
        name if isinstance(name, str) else None,
        Failure(ReasonCode.INVALID_COMMAND, message),
    )


def encode_reply(reply: CommandReply) -> str:
    """Return the reply as JSON. Keys that do not apply to the command are omitted."""
    optional_fields = {
        "recipe": reply.recipe_number,
        "revision": reply.revision,
        "inseparable": reply.misclassified_exemplar_count,
        "reason": reply.failure and reply.failure.message,
        "reason_code": reply.failure and reply.failure.reason_code.value,
    }
    present_fields = {key: value for key, value in optional_fields.items() if value is not None}
    return json.dumps({"id": reply.command_id, "done": reply.failure is None, **present_fields})


def _parse_json_object(payload: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(payload), dict):
            return value
    return {}
