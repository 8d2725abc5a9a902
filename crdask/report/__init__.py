"""A run as one page that opens offline, with its figures and main table as files of their own."""

from crdask.outputs.run_folder import Run
from crdask.report.canvas import house_style
from crdask.report.document import Chart
from crdask.report.findings import Findings
from crdask.report.markup import as_html, as_latex, as_markdown
from crdask.report.paper import paper_files, paper_section
from crdask.report.sections.answer import answer_of
from crdask.report.sections.classes import classes_section
from crdask.report.sections.diagnostics import diagnostics_section
from crdask.report.sections.headlines import conditions_section, views_section
from crdask.report.sections.importance import importance_section
from crdask.report.sections.maps import maps_section
from crdask.report.sections.methods import main_table, methods_section
from crdask.report.sections.mistakes import mistakes_section
from crdask.report.sections.paths import paths_section
from crdask.report.sections.provenance import costs_section, repeat_section
from crdask.report.sections.rescued import rescued_section
from crdask.report.sections.trends import trends_section
from crdask.report.sections.weights import boosting_section, weights_section

SECTIONS = (
    conditions_section,
    views_section,
    maps_section,
    diagnostics_section,
    classes_section,
    mistakes_section,
    importance_section,
    trends_section,
    methods_section,
    paper_section,
    paths_section,
    weights_section,
    boosting_section,
    rescued_section,
    costs_section,
    repeat_section,
)


def report_files(run: Run) -> dict[str, bytes]:
    """`report.html`, the tables in LaTeX and Markdown, and `figures/`."""
    findings = Findings(run)
    with house_style():
        sections = [section for make in SECTIONS if (section := make(findings))]
    files = {
        "report.html": as_html(run.summary["name"], answer_of(findings), sections).encode(),
        "methods.tex": as_latex(main_table(findings)).encode(),
        "methods.md": as_markdown(main_table(findings)).encode(),
        **paper_files(findings),
    }
    for chart in (b for section in sections for b in section.blocks if isinstance(b, Chart)):
        files |= {f"figures/{chart.name}.pdf": chart.pdf, f"figures/{chart.name}.png": chart.png}
    return files
