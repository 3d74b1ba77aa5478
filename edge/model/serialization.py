"""Dataclasses that hold arrays, stored as a NumPy `.npz` archive. Unlike a pickle, it cannot execute code.

The archive has one entry for each array or bytes field, and one with the remaining structure as JSON.
"""

import hashlib
import io
import json
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

Value = TypeVar("Value")

STRUCTURE_ENTRY = "structure"


def serialize(value: object) -> bytes:
    """Return the archive for `value`: any nesting of dataclasses, JSON types, arrays and bytes."""
    stream = io.BytesIO()
    np.savez(stream, **_split_into_arrays(value))  # pyright: ignore[reportArgumentType]
    return stream.getvalue()


def deserialize(value_type: type[Value], data: bytes) -> Value:
    """Return the value that `serialize` stored in `data`, validated against `value_type`."""
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:

        def resolve_reference(item: dict[str, Any]) -> object:
            if "$array" in item:
                return archive[item["$array"]]
            return archive[item["$bytes"]].tobytes() if "$bytes" in item else item

        structure = json.loads(archive[STRUCTURE_ENTRY].tobytes(), object_hook=resolve_reference)
    return _get_list_adapter(value_type).validate_python([structure])[0]


def compute_digest(value: object) -> str:
    """Return a truncated SHA-256 of all that `serialize` would store for `value`."""
    digest = hashlib.sha256()
    for array in _split_into_arrays(value).values():
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:32]


def _split_into_arrays(value: object) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}

    def encode_object(item: object) -> dict[str, Any]:
        name = str(len(arrays))
        if isinstance(item, bytes):
            arrays[name] = np.frombuffer(item, np.uint8)
            return {"$bytes": name}
        if isinstance(item, np.ndarray):
            arrays[name] = np.asarray(item, order="C")
            return {"$array": name}
        return vars(item)

    structure = json.dumps(value, default=encode_object).encode()
    return {**arrays, STRUCTURE_ENTRY: np.frombuffer(structure, np.uint8)}


@cache
def _get_list_adapter(item_type: type) -> TypeAdapter[Any]:
    """The item is wrapped in a list because pydantic accepts no `config` for a dataclass at the top level."""
    return TypeAdapter(list[item_type], config=ConfigDict(arbitrary_types_allowed=True))  # pyright: ignore
