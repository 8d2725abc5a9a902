"""Users' text as Matplotlib's own font can draw it."""

import re
from functools import cache

from matplotlib.font_manager import FontProperties, findfont, get_font

LONGEST_NAME = 52
WORD_GAP = re.compile(r"[\s_,:/-]+")


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont(FontProperties(family=["DejaVu Sans"]))).get_charmap())


def drawable(text: str) -> bool:
    """Return whether the font has every character of `text`."""
    return text.isprintable() and _glyphs().issuperset(map(ord, text))


def shortened(text: str, max_length: int = LONGEST_NAME) -> str:
    """Return `text` with "?" for what the font lacks, and without its end if over `max_length`.

    The cut comes after a whole word, unless that would lose over half of the room.
    """
    text = "".join(letter if drawable(letter) else "?" for letter in text)
    if len(text) <= max_length:
        return text
    cuts = [match.start() for match in WORD_GAP.finditer(text, max_length // 2, max_length)]
    return f"{text[: max(cuts, default=max_length - 1)]}…"
