"""Users' text as Matplotlib's own font can draw it."""

from functools import cache

from matplotlib.font_manager import FontProperties, findfont, get_font

LONGEST_NAME = 52


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(get_font(findfont(FontProperties(family=["DejaVu Sans"]))).get_charmap())


def drawable(text: str) -> bool:
    return text.isprintable() and _glyphs().issuperset(map(ord, text))


def shortened(text: str, most: int = LONGEST_NAME) -> str:
    """Text that the font can draw, without its middle if it is long."""
    text = "".join(letter if drawable(letter) else "?" for letter in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
