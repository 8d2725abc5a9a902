"""The pages that show samples beside training samples: `predict --explain`, `suggest`, `audit`."""

import math
from typing import Any

from crdask.outputs.audit_sentences import doubts_in_words, unchecked_in_words
from crdask.pipeline.predict.explanation_page import PageContent
from crdask.report.markup import render_template
from crdask.report.renderers import renderer_for


def explanations_page(content: PageContent) -> bytes:
    """Return the page of explanations with this `content`."""
    return cases_page("explanations.html", content)


def suggestions_page(content: PageContent, csv_name: str) -> bytes:
    """Return the page of suggestions with this `content`, which goes with the file `csv_name`."""
    return cases_page("suggestions.html", content, csv_name=csv_name)


def doubts_page(content: PageContent, csv_name: str, figures: dict[str, Any]) -> bytes:
    """Return the page of an audit.

    Parameters
    ----------
    content
        The cases.
    csv_name
        The file that goes with the page.
    figures
        What `crdask.audit` returns.
    """
    verdict = doubts_in_words(figures["doubtful"], figures["expected_wrong"])
    unchecked = unchecked_in_words(figures["unchecked"], figures["unchecked_classes"])
    return cases_page(
        "doubts.html", content, csv_name=csv_name, verdict=verdict, unchecked=unchecked
    )


def cases_page(template: str, content: PageContent, **values: object) -> bytes:
    """Return a page of cases as one HTML file, which opens offline and has no script.

    Parameters
    ----------
    template
        Its template, which draws each case with the macros in `cases.html`.
    content
        The cases.
    **values
        The template's other variables.
    """
    filters = {"count": "{:,}".format, "percent": _percent, "number": _number}
    renderer = renderer_for(content.schema, content.requested_shape)
    draw = renderer.case_drawing(content) if content.cases else None
    return render_template(template, filters, content=content, draw=draw, **values).encode()


def _percent(share: float) -> str:
    """Return a share in percent, never rounded to nothing or to a certainty."""
    if share < 1e-4:
        return "<0.01%"
    if share < 0.0995:
        return f"{100 * share:.2g}%"
    if 0.995 <= share < 1 - 1e-6:
        return ">99%"
    return f"{share:.0%}"


def _number(value: float) -> str:
    """Return a value to four digits, or in full if it is in the thousands or millions."""
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
