"""An image to be taught, and how it is read, validated and stored."""

from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UserError
from ..core.labels import normalize_label, parse_box, sanitize_utf8, validate_box
from ..core.recipe import Exemplar
from ..core.types import Image, Size
from ..storage.image_store import ImageStore
from ..utils.images import decode_image, read_image_bytes, validate_image


@dataclass(frozen=True)
class LabeledImage:
    image: Path | bytes | Image
    """A file, its encoded content, or a frame of shape (height, width) or (height, width, 3) in BGR."""
    label: str
    box: tuple[int, int, int, int] | None = None
    """The fault's (x, y, width, height) in pixels."""
    group: str | None = None
    name: str = ""
    """The name of an image that is not a file."""
    source_location: str = ""
    """Where the image was specified, such as a line of a list. It prefixes error messages."""

    @property
    def display_name(self) -> str:
        return sanitize_utf8(self.name or (str(self.image) if isinstance(self.image, Path) else "the frame"))


def store_labeled_image(labeled_image: LabeledImage, store: ImageStore) -> Exemplar:
    """Validate the image, its label and its box, and store the image under its hash."""
    source, name = labeled_image.image, labeled_image.display_name
    try:
        label = normalize_label(labeled_image.label)
        source = read_image_bytes(source) if isinstance(source, Path) else source
        image = decode_image(source, name) if isinstance(source, bytes) else validate_image(source, name)
        if _is_blank(image[::16, ::16]) and _is_blank(image):  # the subsample rules out most images quickly
            raise UserError(f"{name} is blank. Check the camera and the lighting, and capture it again.")
        box = None
        if labeled_image.box is not None:
            box = parse_box(",".join(str(round(value)) for value in labeled_image.box))
            validate_box(box, Size.of(image), name)
    except UserError as error:
        prefix = f"{labeled_image.source_location}: " if labeled_image.source_location else ""
        raise UserError(f"{prefix}{error}", error.reason_code) from None
    image_id = store.store_image(image, source if isinstance(source, bytes) else None)
    return Exemplar(image_id, label, Size.of(image), box, sanitize_utf8(labeled_image.group or "") or None)


def _is_blank(image: Image) -> bool:
    return bool((image == image[:1, :1]).all())
