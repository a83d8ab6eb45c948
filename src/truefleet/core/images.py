"""Store images for models. A message or a task holds only an image's name, so the journal holds no image data."""

import base64
import hashlib
import re

from truefleet.core.atomic_write import replace_file
from truefleet.core.home import cache_dir

SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
LARGEST = 3_750_000  # bytes, which are 5 MB in base64: the most that Anthropic takes
NAME = rf"[a-p]{{24}}\.(?:{'|'.join(SIGNATURES)})"
MARK = rf"\[image ({NAME})\]"
LETTERS = str.maketrans("0123456789", "ghijklmnop")  # so that no scrubber mistakes a name for a key or a number


def kind_of(content: bytes) -> str:
    """Return the format of an image that models take, or an empty string."""
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, content)), "")


def keep(content: bytes) -> str:
    """Store an image, and return its name. Raise `ValueError` if no model would take it."""
    if not (kind := kind_of(content)):
        raise ValueError("it is not a PNG, JPEG, GIF or WebP image")
    if len(content) > LARGEST:
        raise ValueError(f"it is larger than {LARGEST / 1e6:g} MB. Crop it, or scale it down")
    name = f"{hashlib.sha256(content).hexdigest()[:24].translate(LETTERS)}.{kind}"
    replace_file(cache_dir() / "images" / name, content)
    return name


def mark(name: str) -> str:
    """Return the marker that represents the image in a task's text."""
    return f"[image {name}]"


def marked_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(MARK, text))) if "[image " in text else ()


def named_in(encoded: bytes) -> set[str]:
    """Return every image name in an encoded message, whether or not it is in a marker."""
    return {name.decode() for name in re.findall(NAME.encode(), encoded)}


def content_of(name: str) -> bytes:
    """Return an image's bytes, or empty bytes if the image has been pruned."""
    file = cache_dir() / "images" / name
    return file.read_bytes() if file.exists() else b""


def encoded(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return the media type and the base64 of each image that is still kept."""
    found = ((name.rpartition(".")[2], content_of(name)) for name in names)
    return [(f"image/{kind}", base64.b64encode(content).decode()) for kind, content in found if content]


def data_urls(names: tuple[str, ...]) -> list[str]:
    return [f"data:{media};base64,{data}" for media, data in encoded(names)]
