"""A file's bytes as text, with no character replaced or guessed at."""

import codecs
import gzip
import logging
from pathlib import Path

from bs4 import UnicodeDammit

from rtstan.errors import InputError
from rtstan.trials.limits import LIMITS, check_size
from rtstan.trials.wording import option

WINDOWS = "cp1252"

# It logs that it has replaced characters, in text that is refused here.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding: a byte-order mark's, or the one given, or UTF-8, or Windows'."""
    data = _bytes(path)
    if not data.strip(b"\xef\xbb\xbf\xff\xfe \t\r\n"):
        raise InputError(f"{path} is empty.")
    expected = [encoding] if encoding else ["utf-8", WINDOWS]
    decoded = UnicodeDammit(data, user_encodings=expected)
    # The library goes on to other encodings, and then replaces characters. Neither is accepted.
    marked = decoded.detector.sniffed_encoding
    accepted = {codecs.lookup(name).name for name in ([marked] if marked else expected)}
    text, used = decoded.unicode_markup, codecs.lookup(decoded.original_encoding or "utf-8").name
    if (
        text is None
        or used not in accepted
        or decoded.contains_replacement_characters
        or "\0" in text
    ):
        tried = marked or encoding or "UTF-8, marked UTF-16 or Windows-1252"
        raise InputError(
            f"{path} is not text in {tried}. If it is text in another encoding, name that, as in "
            f"{option('encoding', 'shift_jis')}: others are cp1250, cp1251, gbk, mac_roman and "
            "utf-16-le. If it is in a program's own format, export it as CSV."
        )
    return text, used


def _bytes(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        data = file.read(LIMITS["bytes"] + 1)
    check_size(str(path), bytes=len(data))
    return data
