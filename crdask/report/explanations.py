"""The page of `predict --explain`: each image beside its training images, or each row over them."""

from crdask.pipeline.predict.explanation_page import Shown
from crdask.report.explanations_drawing import drawing_for
from crdask.report.markup import rendered


def explanations_page(shown: Shown) -> bytes:
    """One file that opens offline, and has no script."""
    filters = {"count": "{:,}".format, "percent": _percent, "number": _number}
    values = {"shown": shown, "n_shown": len(shown.cases), "draw": drawing_for(shown)}
    return rendered("explanations.html", filters, **values).encode()


def _percent(share: float) -> str:
    """Never rounded to nothing, or to a certainty."""
    if share < 0.0995:
        return f"{100 * share:.2g}%" if share >= 1e-4 else "<0.01%"
    return ">99%" if 0.995 <= share < 1 - 1e-6 else f"{share:.0%}"


def _number(value: float) -> str:
    return "–" if value != value else f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
