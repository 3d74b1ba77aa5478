"""An audit log entry, and its JSON form in `recipe log --json`."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class AuditEntry:
    id: int
    time: str
    """ISO 8601, UTC."""
    actor: str
    action: str
    detail: str
    recipe: int | None
    revision: int | None


def serialize_audit_entry(entry: AuditEntry) -> dict[str, Any]:
    return {
        "id": entry.id,
        "time": entry.time,
        "who": entry.actor,
        "action": entry.action,
        "detail": entry.detail,
        "recipe": entry.recipe,
        "revision": entry.revision,
    }
