"""The report as HTML, and a table as LaTeX or Markdown. Text is escaped here and nowhere else."""

import re
import textwrap
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

import jinja2

from crdask.arrays import batches
from crdask.report.document import Answer, ReportTable, Section, Verdict

MOST_ROWS = 40  # a page's worth; a longer table is continued in another
MOST_NARROW = 7  # columns; a table with more spans a two-column page
HEADING = 12  # letters in a line of a column's heading

_SYMBOLS = (
    "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi "
    "ρrho σsigma τtau υupsilon φvarphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi "
    "ΣSigma ΦPhi ΨPsi ΩOmega ℓell ±pm ×times ≤leq ≥geq"
)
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
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "−": "$-$",
        **{each[0]: f"$\\{each[1:]}$" for each in _SYMBOLS.split()},
        **{digit: f"$_{value}$" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|$&~]")


def visible(text: object) -> object:
    """With control characters spelt out, as they would otherwise vanish or reorder the text."""
    if type(text) is not str or text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def rendered(page: str, filters: Mapping[str, Callable[..., str]], **values: object) -> str:
    """One of this package's templates, which takes in `head.html` and its own style sheets."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(
            lambda name: (files(__package__) / "templates" / name).read_text("utf-8")
        ),
        autoescape=True,
        finalize=visible,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(filters)
    return environment.get_template(page).render(**values)


def as_html(title: str, answer: Answer | Verdict, sections: Sequence[Section]) -> str:
    filters = {
        "base64": lambda content: b64encode(content).decode(),
        "kind": lambda block: type(block).__name__,
    }
    return rendered("page.html", filters, title=title, answer=answer, sections=sections)


def as_latex(*tables: ReportTable) -> str:
    """Floats for booktabs, which shrink to the page's width if graphicx is loaded."""
    floats = [
        _float(table, rows) for table in tables for rows in batches(len(table.rows), MOST_ROWS)
    ]
    text = "\n".join(floats)
    needs = r"% Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit."
    script = " Letters that are not Latin need XeLaTeX or LuaLaTeX." * (max(text) > "\u017f")
    return f"{needs}{script}\n{text}"


def _latex(text: str) -> str:
    escaped = str(visible(" ".join(text.split()))).translate(_LATEX)
    return _LIGATURE.sub(r"\g<0>{}", escaped).replace("–", "--")


def _heading(text: str) -> str:
    """On several lines, so that a column is little wider than its numbers."""
    lines = [_latex(line) for line in textwrap.wrap(text, HEADING, break_long_words=False)]
    return "\\shortstack[r]{" + "\\\\".join(lines) + "}" if len(lines) > 1 else _latex(text)


def _float(table: ReportTable, rows: slice) -> str:
    def line(place: int) -> str:
        cells = [
            rf"\textbf{{{cell}}}"
            if place == table.marked or (place, at) in table.stressed
            else cell
            for at, cell in enumerate(map(_latex, table.rows[place]))
        ]
        return "\\midrule\n" * (place == table.rule) + " & ".join(cells) + r" \\"

    names, numbers = table.columns[: table.n_names], table.columns[table.n_names :]
    kind = "table*" if len(table.columns) > MOST_NARROW else "table"
    lines = [
        rf"\begin{{{kind}}}",
        r"\centering\small",
        rf"\caption{{{'(Continued.) ' * bool(rows.start)}{_latex(table.caption)}}}",
        r"\smallskip\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(names)}{'r' * len(numbers)}}}",
        r"\toprule",
        " & ".join([*map(_latex, names), *map(_heading, numbers)]) + r" \\",
        r"\midrule",
        *map(line, range(len(table.rows))[rows]),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def as_markdown(table: ReportTable) -> str:
    if table.spellings:
        rows = [
            (row[0], spelt, *row[1:])
            for row, spelt in zip(table.rows, table.spellings, strict=True)
        ]
        columns = [table.columns[0], "Spelling", *table.columns[1:]]
        table = replace(table, columns=columns, rows=rows, n_names=table.n_names + 1)

    def line(cells: Sequence[str], bold: bool = False) -> str:
        escaped = (_MARKDOWN.sub(r"\\\g<0>", " ".join(cell.split())) for cell in cells)
        return "| " + " | ".join(f"**{cell}**" if bold else cell for cell in escaped) + " |"

    rule = ["---"] * table.n_names + ["---:"] * (len(table.columns) - table.n_names)
    lines = (line(row, place == table.marked) for place, row in enumerate(table.rows))
    return "\n".join([line(table.columns), line(rule), *lines, "", table.caption]) + "\n"
