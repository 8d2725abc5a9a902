"""Users' text as Matplotlib's own font can draw it."""

from functools import cache

from matplotlib.font_manager import FontProperties, findfont, get_font

LONGEST_NAME = 52


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont(FontProperties(family=["DejaVu Sans"]))).get_charmap())


def drawable(text: str) -> bool:
    """Return whether the font has every character of `text`."""
    return text.isprintable() and _glyphs().issuperset(map(ord, text))


def shortened(text: str, max_length: int = LONGEST_NAME) -> str:
    """Return `text` with "?" for what the font lacks, and its middle cut if over `max_length`."""
    text = "".join(letter if drawable(letter) else "?" for letter in text)
    if len(text) <= max_length:
        return text
    half = max_length // 2
    return f"{text[:half]}…{text[1 - half :]}"
