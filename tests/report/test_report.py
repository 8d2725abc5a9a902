import html
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.metrics import cohen_kappa_score, f1_score
from synthetic import subspace_data

import crdask
from crdask.report.document import ReportTable
from crdask.report.findings import Findings
from crdask.report.markup import as_latex, as_markdown
from crdask.report.sections.headlines import views_section
from crdask.report.sections.provenance import job_file

FIGURES = (
    "methods paths paths-by-setting dim train-size noise weights boosting confusion rescued "
    "curves mistakes"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, digits = tmp_path_factory.mktemp("report"), load_digits()
    np.savez(folder / "digits.npz", X=digits.images[:900], y=digits.target[:900])
    return crdask.sweep(
        train=folder / "digits.npz",
        train_per_class=[10, 20],
        resamples=1,
        dim=[10, 20],
        noise=[0, "15dB"],
        realizations=2,
        candidate=["nsc:rank=1,4", "ridge:eps=0.03"],
        combiner=["croc", "crboost", "stack"],
        out=folder / "run",
    )


@pytest.fixture(scope="module")
def page(run):
    return run.folder.get("report.html").decode()


def text_of(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


def test_the_page_opens_with_the_answer_in_three_sentences_and_with_advice(run, page):
    chosen = run.summary["chosen"]
    low, high = chosen["interval"]
    answer = text_of(re.search('<div class="card">\\s*<p>(.*?)</p>', page)[1])
    assert answer == (
        f"The model's accuracy is {chosen['test']:.0%} (95% interval {low:.0%} to {high:.0%}). "
        "That is clearly better than chance: guessing scores 10%. "
        "It was measured with one random split."
    )
    assert re.search('(?s)most likely improve it.*id="advice">crdask .*<nav>', page)


def test_what_was_swept_comes_first_and_the_specialists_sections_are_folded(page):
    shown, _, folded = page.partition("<details")
    names = re.findall('<section id="(.*?)"', shown)
    assert names[:5] == ["trends", "conditions", "more-labels", "methods", "model"]
    assert "cite" in names
    assert {"paths", "weights", "boosting", "costs"} <= set(
        re.findall('<section id="(.*?)"', folded)
    )


def test_the_models_section_has_the_paired_test_under_the_methods_names(run, page):
    chosen, names = run.summary["chosen"], run.method_names
    text = text_of(re.search('(?s)<section id="model">.*?</section>', page)[0])
    assert f"Model: {names[chosen['method']]}" in text
    assert (
        f"the single method that was best in validation, {names[chosen['best_candidate']]}" in text
    )
    is_better = chosen["gain"]["p_value"] < 0.05 and chosen["gain"]["mean"] > 0
    assert ("the model is clearly better" in text) == is_better


def test_the_bar_beside_a_views_share_draws_that_share(tmp_path):
    flags = {"view": ["raw", "ranks"], "candidate": "ridge", "combiner": "stack", "resamples": 1}
    run = crdask.sweep(train=subspace_data([20] * 3), **flags, report=False, out=tmp_path)
    (table,) = views_section(Findings(run)).blocks
    shares = run.weights.query("method == 'stack'").set_index("view")["share"][["raw", "ranks"]]
    assert table.bars == pytest.approx([*shares, 0])
    assert [row[-1] for row in table.rows[:2]] == [f"{share:.0%}" for share in shares]


def test_the_page_refers_to_nothing_outside_itself(page):
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))


@pytest.mark.parametrize("name", FIGURES.split())
def test_each_figure_is_in_the_page_and_saved_as_pdf_and_png(run, page, name):
    assert f'id="{name}-figure"' in page
    assert run.folder.get(f"figures/{name}.pdf").startswith(b"%PDF")
    assert np.asarray(Image.open(f"{run.path}/figures/{name}.png").convert("L")).std() > 10


def test_the_main_table_is_saved_as_latex_and_markdown(run):
    chosen = run.summary["chosen"]
    for name, bold in (("methods.tex", "\\textbf{%s}"), ("methods.md", "**%s**")):
        first = bold % Findings(run).names[chosen["method"]]
        (line,) = (s for s in run.folder.get(name).decode().split("\n") if first in s)
        assert bold % f"{100 * chosen['test']:.2f}" in line


def test_kappa_is_that_of_the_confusion_matrix(run, page):
    counts = run.table("confusion")
    kappa = cohen_kappa_score(counts["true"], counts["predicted"], sample_weight=counts["count"])
    assert f"kappa of {kappa:.2f}" in page


def cells_of(page, table):
    body = re.search(f'id="{table}-table".*?<tbody>(.*?)</tbody>', page, re.DOTALL)[1]
    rows = [re.findall("<td.*?>(.*?)</td>", row) for row in body.split("</tr>")[:-1]]
    return [[cell.replace("<wbr>", "") for cell in row] for row in rows]


def test_the_page_lists_the_most_confident_mistakes_and_each_class_f1(run, page):
    found = run.predictions
    wrong = found[found["true"] != found["label"]].nlargest(12, "confidence")
    expected = [
        [f"row {row}", *names] for row, *names in wrong[["row", "true", "label"]].to_numpy()
    ]
    assert [row[:3] for row in cells_of(page, "sure-mistakes")] == expected
    scores = f1_score(found["true"], found["label"], average=None)
    shown = {row[0]: row[5] for row in cells_of(page, "classes")}
    assert shown == {str(digit): f"{100 * each:.0f}" for digit, each in enumerate(scores)}


def test_two_classes_get_a_table_of_diagnostics_also_with_a_count_and_a_share(tmp_path):
    flags = {"candidate": "ridge", "train_per_class": [5, 0.5], "resamples": 1}
    run = crdask.sweep(train=subspace_data([30, 20]), **flags, out=tmp_path)
    shown = cells_of(run.folder.get("report.html").decode(), "diagnostics")[1]
    found = run.summary["chosen"]["diagnostics"]["sensitivity"]
    assert shown[0].startswith("Sensitivity")
    assert shown[1:3] == [f"{found['value']:.0%}", f"{found['low']:.0%} to {found['high']:.0%}"]
    assert shown[3] == f"{round(10 * found['value'])} of 10"


def test_the_job_that_the_page_shows_repeats_the_run(run, tmp_path):
    job = job_file(Findings(run))
    assert "out" not in tomllib.loads(job)
    (tmp_path / "job.toml").write_text(job)
    again = crdask.sweep(tmp_path / "job.toml", out=tmp_path / "run", report=False)
    pd.testing.assert_frame_equal(again.results, run.results)


def test_one_sample_of_each_class_and_one_candidate_still_make_a_page(tmp_path):
    train, test = subspace_data([1, 1]), subspace_data([5, 5], seed=1)
    run = crdask.sweep(train=train, test=test, candidate="ridge", out=tmp_path)
    assert "too few samples for validation" in run.folder.get("report.html").decode()


def test_names_stay_text_in_latex_and_markdown():
    table = ReportTable("t", "50%", ["Method", "Test"], [("a_b:x=\\input{y}|<i>$", "1")])
    assert r"a\_b:x=\textbackslash{}input\{y\}\textbar{}\textless{}i\textgreater{}\$" in as_latex(
        table
    )
    assert r"| a\_b:x=\\input{y}\|\<i\>\$ | 1 |" in as_markdown(table)
