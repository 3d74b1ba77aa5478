"""Parses `camera.source`: its kind, a stable device path, and a form without credentials."""

import re
from pathlib import Path, PurePosixPath
from typing import Literal

SourceKind = Literal["device", "csi", "genicam", "pipeline", "stream", "video", "files"]
"""`video` is the URL of a video file. `files` is a local path, whether or not it exists."""

_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".gif")
_URL_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_SECRET_PATTERNS = (
    r"://(.*@)",  # up to the last @, because passwords often contain an unescaped / or @
    r"^(?![^:]*://)(.*:.*@)",  # credentials in a URL with a mistyped scheme
    r"(\?\S*)",  # the query
    r"""(?i)(?:pass\w*|pwd?|token|secret|key)\s*=\s*("[^"]*"|'[^']*'|\S*)""",
)


def get_source_kind(source: str) -> SourceKind:
    if re.fullmatch(r"[0-9]+", source) or source.startswith(("/dev/video", "/dev/v4l/")):
        return "device"
    if re.fullmatch(r"csi(:[0-9]+)?", source):
        return "csi"
    if re.match(r"genicam(:|$)", source):
        return "genicam"
    if _URL_SCHEME.match(source):
        scheme, suffix = source.partition(":")[0].lower(), PurePosixPath(source.partition("?")[0]).suffix.lower()
        is_file = scheme == "file" or (scheme in ("http", "https") and suffix in _VIDEO_SUFFIXES)
        return "video" if is_file else "stream"
    if is_existing_path(source):
        return "device" if Path(source).is_char_device() else "files"
    return "pipeline" if "!" in source else "files"


def redact_source(source: str) -> str:
    """Return `source` without user name, password and query, for logs, results and the status."""
    if get_source_kind(source) == "files" and is_existing_path(source):
        return source
    # Every pattern is matched against the original text, because a password may contain the start of another match.
    matches = (match for pattern in _SECRET_PATTERNS for match in re.finditer(pattern, source))
    secret_indices = {index for match in matches for index in range(*match.span(1))}
    return "".join(character for index, character in enumerate(source) if index not in secret_indices)


def find_stable_device_path(source: str, device_directory: Path = Path("/dev")) -> Path:
    """Return a path that identifies the same camera after a replug, which /dev/videoN does not guarantee."""
    path = device_directory / f"video{int(source)}" if source.isdigit() else Path(source)
    if path.is_symlink():
        return path
    # Two cameras of one model without serial numbers have the same name in by-id, so only one has a link there.
    links = sorted(device_directory.glob("v4l/by-id/*")) + sorted(device_directory.glob("v4l/by-path/*"))
    return next((link for link in links if link.resolve() == path.resolve()), path)


def is_existing_path(source: str) -> bool:
    try:
        return Path(source).exists()
    except OSError:  # a pipeline description can exceed the maximum length of a file name
        return False
