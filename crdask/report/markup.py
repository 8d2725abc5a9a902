"""The report as HTML, and a table as LaTeX or Markdown. Text is escaped here and nowhere else."""

import re
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files

import jinja2

from crdask.report.document import Answer, Section, Table

_LATEX = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "#$%&_{}"},
        **{letter: f"{{{letter}}}" for letter in "[]*"},  # or the `\\` before would take them
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "×": r"$\times$",
        "Φ": r"$\Phi$",
    }
)
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~]")


def visible(text: object) -> object:
    """With control characters spelt out, as they would otherwise vanish or reorder the text."""
    if type(text) is not str or text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def as_html(title: str, answer: Answer, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        autoescape=True, finalize=visible, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    template, style = (
        files("crdask.report").joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css")
    )
    return environment.from_string(template).render(
        title=title, answer=answer, sections=sections, style=style
    )


def as_latex(table: Table) -> str:
    def line(cells: Sequence[str], bold: bool = False) -> str:
        escaped = (" ".join(cell.split()).translate(_LATEX) for cell in cells)
        return " & ".join(f"\\textbf{{{c}}}" if bold else c for c in escaped) + r" \\"

    alignment = "l" * table.n_names + "r" * (len(table.columns) - table.n_names)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{table.caption.translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(table.columns),
        r"\midrule",
        *(line(row, place == table.marked) for place, row in enumerate(table.rows)),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_markdown(table: Table) -> str:
    def line(cells: Sequence[str], bold: bool = False) -> str:
        escaped = (_MARKDOWN.sub(r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return "| " + " | ".join(f"**{cell}**" if bold else cell for cell in escaped) + " |"

    rule = ["---"] * table.n_names + ["---:"] * (len(table.columns) - table.n_names)
    rows = (line(row, place == table.marked) for place, row in enumerate(table.rows))
    return "\n".join([line(table.columns), line(rule), *rows, "", table.caption]) + "\n"
