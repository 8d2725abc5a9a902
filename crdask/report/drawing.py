"""Drawing a report's sections, in this process or as tasks on a cluster."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

import matplotlib

from crdask.model.mappers import Mapper
from crdask.outputs.run_folder import Run
from crdask.report.canvas import house_style
from crdask.report.document import Section
from crdask.report.findings import Findings
from crdask.report.renderers import RENDERERS

SectionMaker = Callable[[Findings], Section | None]

_style_lock = threading.Lock()  # Matplotlib has one style for all of a process's threads


def drawn_sections(
    findings: Findings, makers: Sequence[SectionMaker], mapper: Mapper | None
) -> list[Section]:
    """Return the sections that have something to show, in their order.

    Parameters
    ----------
    findings
        The run's results.
    makers
        A function for each section.
    mapper
        What runs each of them in another process, or None to run them all here.
    """
    by_maker: list[list[Section] | None] = [None] * len(makers)
    if mapper is not None:
        stored = Run(findings.run.folder, findings.summary)
        by_maker = mapper(partial(_draw_elsewhere, stored, _drawing_tools()), makers)
    sections = []
    for make, drawn in zip(makers, by_maker, strict=True):
        sections += _draw(findings, make) if drawn is None else drawn
    return sections


def _draw(findings: Findings, make: SectionMaker) -> list[Section]:
    """Return a list of the one section, or an empty list if it has nothing to show."""
    with _style_lock, house_style(findings.summary["reducing"]["figure_width"]):
        section = make(findings)
    return [section] if section else []


def _draw_elsewhere(run: Run, tools: list[str], make: SectionMaker) -> list[Section] | None:
    """Draw a section on a worker, or return None if it lacks the driver's `tools`."""
    return _draw(Findings(run), make) if _drawing_tools() == tools else None


def _drawing_tools() -> list[str]:
    """Return all that may make two processes draw one run differently."""
    renderers = [f"{kind} {renderer!r}" for kind, renderer in RENDERERS.items()]
    return [matplotlib.__version__, *renderers]
