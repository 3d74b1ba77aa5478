"""Parsing and validation of the names, labels and boxes that users type."""

import re
import unicodedata

from .errors import UserError
from .types import GOOD, UNKNOWN, Box, Size

MAX_NAME_LENGTH = 64


def normalize_name(text: str, kind: str) -> str:
    """Return `text` in Unicode NFC with single spaces. `kind` is what an error message calls it."""
    name = " ".join(unicodedata.normalize("NFC", _decode_surrogate_escapes(text)).split())
    if not name:
        raise UserError(f"The {kind} is empty. Enter one.")
    if len(name) > MAX_NAME_LENGTH:
        raise UserError(f"The {kind} {name[:20]!r}... has over {MAX_NAME_LENGTH} characters ({len(name)}). Shorten it.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise UserError(f"The {kind} {name!r} has a control character or is not UTF-8. Type it again.")
    return name


def normalize_label(text: str) -> str:
    """Return `good`, or a normalized fault name."""
    label = normalize_name(text, "label")
    keyword = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
    if keyword in (GOOD, "ok"):  # a fault named "OK" would reject the good parts
        return GOOD
    if keyword == UNKNOWN:
        raise UserError(f"The label '{UNKNOWN}' is reserved for faults that were not taught. Choose another name.")
    return label


def normalize_fault_name(text: str) -> str:
    label = normalize_label(text)
    if label == GOOD:
        raise UserError(f"{text.strip()!r} cannot name a fault. Teach the part as good, or choose another name.")
    return label


def parse_box(text: str) -> Box:
    """Parse X,Y,W,H in pixels. Commas, semicolons or spaces separate the values, with optional brackets."""
    values = re.split(r"\s*[,;]\s*|\s+", text.strip().strip("()[]").strip())
    if len(values) != 4 or not all(re.fullmatch(r"-?[0-9]{1,9}(\.0{1,2})?", value) for value in values):
        raise UserError(f"The box {text!r} is not X,Y,W,H. Specify four whole numbers of pixels, such as 40,25,60,30.")
    return Box(*(int(float(value)) for value in values))


def format_box(box: Box | None) -> str:
    return ",".join(map(str, box or ()))


def validate_box(box: Box, image_size: Size, image_name: str) -> None:
    """Raise UserError if `box` is empty or not completely inside the image."""
    if box.w < 1 or box.h < 1:
        raise UserError(f"The box {format_box(box)} of {image_name} is empty. Its width and height must be at least 1.")
    if box.x < 0 or box.y < 0 or box.x + box.w > image_size.width or box.y + box.h > image_size.height:
        raise UserError(
            f"The box {format_box(box)} reaches outside {image_name}, which is {image_size} pixels. "
            "Specify X,Y,W,H from the top left corner of the image as displayed."
        )


def sanitize_utf8(text: str) -> str:
    """Return a file name or argument as text that encodes to UTF-8, with "?" for each undecodable byte."""
    return _decode_surrogate_escapes(text).encode(errors="replace").decode()


def _decode_surrogate_escapes(text: str) -> str:
    """Recover UTF-8 text from arguments and file names, whose bytes Python escapes under an ASCII locale."""
    return re.sub(
        "[\udc80-\udcff]+",
        lambda match: match[0].encode(errors="surrogateescape").decode(errors="surrogateescape"),
        text,
    )
