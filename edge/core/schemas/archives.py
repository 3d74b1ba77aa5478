"""The JSON manifests of recipe files and backups. Each field name is a key of the stored format."""

from datetime import datetime

from ..recipe import RecipeSettings
from ..strict_model import StrictModel
from ..types import Box

ARCHIVE_FORMAT_VERSION = 1
"""Stored under the key `version` in both manifests."""


class ImageEntry(StrictModel):
    """An exemplar or check part in recipe.json."""

    file: str
    """The name of the archive member."""
    id: str
    source: str
    """The name of the file or frame that it was taught from."""
    label: str
    box: Box | None
    group: str | None


class RecipeManifest(StrictModel):
    """recipe.json."""

    name: str
    number: int
    revision: int
    station: str
    settings: RecipeSettings
    exemplars: tuple[ImageEntry, ...]
    check_parts: tuple[ImageEntry, ...]


class BackupManifest(StrictModel):
    """backup.json."""

    station: str
    time: datetime
