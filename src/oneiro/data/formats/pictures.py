"""Decode single pictures, once their size is known to be within the limit."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from oneiro.core.errors import OneiroError
from oneiro.data.columns import check_frame

_EMBEDDED = ("PNG", "JPEG")
_LOOSE = (*_EMBEDDED, "WEBP", "BMP", "TIFF", "GIF", "PPM")
_QUARTER_TURNS = (5, 6, 7, 8)
"""The EXIF orientations that swap height and width."""


def decode_picture(content: bytes) -> np.ndarray:
    """Return a PNG or JPEG file's pixels with the channels that it stores: grey has two axes, and may be uint16."""
    with _opened(io.BytesIO(content), _EMBEDDED) as picture:
        if picture.mode in ("P", "CMYK"):
            return np.array(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))
        return np.array(picture.convert("L") if picture.mode == "1" else picture)


def upright_size(file: Path) -> tuple[int, int]:
    """Return the height and width that `upright_rgb` will give."""
    with file.open("rb") as stream, _opened(stream, _LOOSE) as picture:
        # Pillow itself turns a TIFF, and reports the turned size.
        is_turned = picture.format != "TIFF" and picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (picture.width, picture.height) if is_turned else (picture.height, picture.width)


def upright_rgb(file: Path) -> np.ndarray:
    """Return a picture of any mode as uint8 RGB, turned as its EXIF data asks. What is transparent becomes white."""
    with file.open("rb") as stream, _opened(stream, _LOOSE) as picture:
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith(("I", "F")):
            # Pillow's own conversion clips at 255, which leaves a 16-bit picture nearly all white.
            white = 1 if picture.mode == "F" else 2**16 - 1
            grey = np.rint(np.nan_to_num(np.asarray(picture) / white).clip(0, 1) * 255).astype(np.uint8)
            return np.stack([grey] * 3, -1)
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        return np.array(picture.convert("RGB"))


@contextlib.contextmanager
def _opened(stream: IO[bytes], formats: Sequence[str]) -> Iterator[Image.Image]:
    try:
        with Image.open(stream, formats=list(formats)) as picture:
            check_frame(picture.height, picture.width)
            yield picture
    except OneiroError:
        raise
    except Image.UnidentifiedImageError:
        raise OneiroError(f"a picture is damaged, or is none of {', '.join(formats)}") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise OneiroError("a frame is larger than the limit of 8,192 × 8,192", "scale it down") from None
    except Exception as error:  # Pillow reports damage with half a dozen unrelated errors.
        raise OneiroError(f"a picture is cut off or damaged: {error}") from error
