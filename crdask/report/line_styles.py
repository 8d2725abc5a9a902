"""How each method's line is drawn. Its spelling alone decides that, so figures agree."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from crdask.outputs.method_names import family_of, tuned
from crdask.report.canvas import BLUE, COLOURS, GREEN, INK, ORANGE, PURPLE, SKY, VERMILION

Dashes = tuple[float, ...]  # the lengths of ink and of gaps, in turn

SOLID: Dashes = ()
DASHED: Dashes = (4, 1.5)
DOTTED: Dashes = (1, 1.2)
DASH_DOT: Dashes = (5, 1.3, 1, 1.3)
DASHES = (SOLID, DASHED, DOTTED, DASH_DOT)
MARKERS = "osD^v<>ph"
# From Tol's muted palette, for the families that Okabe and Ito's has no colour left for.
WINE = "#882255"
INDIGO = "#332288"
OLIVE = "#999933"
SLATE = "#666666"


@dataclass(frozen=True)
class LineStyle:
    """The look of one method's line. Marker and dashes tell lines apart in print without colour."""

    colour: str
    marker: str
    dashes: Dashes
    is_hollow: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """The style as keywords of Matplotlib's `plot`."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "linestyle": (0, self.dashes) if self.dashes else "-",
            "markerfacecolor": "white" if self.is_hollow else self.colour,
        }


# Families that are often drawn together differ in colour, and any two in marker or dashes.
_BY_FAMILY = {
    "stack": LineStyle(INK, "o", SOLID),
    "croc": LineStyle(PURPLE, "D", SOLID),
    "crboost": LineStyle(ORANGE, "v", SOLID),
    "crboost-t": LineStyle(SKY, "^", SOLID),
    "adaboost": LineStyle(OLIVE, "<", SOLID),
    "tuned": LineStyle(SLATE, ">", SOLID),
    "lasso": LineStyle(VERMILION, "s", DASHED),
    "ridge": LineStyle(BLUE, "^", DASH_DOT),
    "nsc": LineStyle(GREEN, "v", DOTTED),
    "rrc": LineStyle(WINE, "p", DASHED),
    "robust-src": LineStyle(ORANGE, "D", DASH_DOT),
    "enet": LineStyle(OLIVE, "s", DASH_DOT),
    "omp": LineStyle(INDIGO, "<", DASHED),
    "group-lasso": LineStyle(PURPLE, "h", DASHED),
    "ls": LineStyle(SKY, "o", DASHED),
    "nrs": LineStyle(OLIVE, ">", DASHED),
    "nrc": LineStyle(INDIGO, "p", DASH_DOT),
    "procrc": LineStyle(SKY, "h", DASH_DOT),
    "fgls": LineStyle(WINE, "<", DASH_DOT),
    "svm": LineStyle(SLATE, "s", DOTTED),
    "knn": LineStyle(INDIGO, "o", DOTTED),
    "logistic": LineStyle(WINE, "^", DOTTED),
}


def line_style(method: str) -> LineStyle:
    """Return the style of the method with the spelling `method`.

    A family's plain method and its tuned row have the family's style. A variant has its colour,
    with a hollow marker and dashes that a checksum of the spelling picks.
    """
    family = family_of(method)
    usual = _BY_FAMILY.get(family)
    if usual and method in (family, tuned(family)):
        return usual
    colour = usual.colour if usual else COLOURS[zlib.crc32(family.encode()) % len(COLOURS)]
    checksum = zlib.crc32((family if method == tuned(family) else method).encode())
    marker, dashes = divmod(checksum % (len(MARKERS) * len(DASHES)), len(DASHES))
    return LineStyle(colour, MARKERS[marker], DASHES[dashes], is_hollow=True)


def line_styles(methods: Iterable[str]) -> dict[str, LineStyle]:
    """Return the styles of one figure's `methods`, by spelling.

    Should two have the very same style, the later one takes the first marker that is free.
    """
    styles: dict[str, LineStyle] = {}
    for method in methods:
        own = line_style(method)
        choices = [own, *(replace(own, marker=marker, is_hollow=True) for marker in MARKERS)]
        styles[method] = next((style for style in choices if style not in styles.values()), own)
    return styles
