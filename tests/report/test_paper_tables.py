"""A paper's tables against the stored residuals, and the names that they and the figures use."""

import shutil
import subprocess
import tomllib

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, cohen_kappa_score, recall_score
from synthetic import subspace_data

import crdask
from crdask.report.document import ReportTable, highest_cells
from crdask.report.figure_labels import method_labels
from crdask.report.findings import Findings
from crdask.report.markup import as_latex
from crdask.report.sections.provenance import job_file

CLASSES = ["OA", "=1+1", "50% <b>&", "[a_b]"]
OURS = r'=Ours $\ell_1$ <i>"λ"--x'
JOB = {
    "train_per_class": [10, 5],
    "candidate": ["nsc:rank=1,2", "ridge", "ridge:kernel=rbf"],
    "combiner": "croc",
}


@pytest.fixture(scope="module")
def data():
    X, y = subspace_data([20, 30, 40, 25], noise=0.6)
    return X, np.array(CLASSES)[y]


@pytest.fixture(scope="module")
def run(tmp_path_factory, data):
    out = tmp_path_factory.mktemp("paper")
    return crdask.sweep(train=data, **JOB, resamples=1, name={"croc": OURS}, out=out)


def predictions(run, method, size):
    scores = run.residuals(train_size=size).sel(candidate=method)
    return scores["label"].values, scores["class"].values[scores.values.argmin(axis=1)]


def test_method_by_size_has_each_sizes_accuracy_and_the_fields_names(run):
    table = run.table("by_size").set_index("method")
    assert table["name"].to_dict() == {
        "tuned:family=nsc": "NSC (tuned)",
        "ridge": "CRC",
        "ridge:kernel=rbf": "KCRC",
        "croc": f"'{OURS}",
    }
    assert list(table.filter(like="mean_")) == ["mean_5", "mean_10"]
    expected = [accuracy_score(*predictions(run, "ridge", size)) for size in (5, 10)]
    assert list(table.loc["ridge", ["mean_5", "mean_10"]]) == pytest.approx(expected)
    line = "CRC & " + " & ".join(f"{100 * each:.2f}" for each in expected)
    assert line in run.folder.get("by_size.tex").decode().replace("\\textbf{", "").replace("}", "")


@pytest.mark.parametrize("size", [5, 10])
def test_class_by_method_has_scikit_learns_figures(run, size):
    table = run.table("by_class").query("train_size == @size")
    true, called = predictions(run, "ridge:kernel=rbf", size)
    overall = (accuracy_score, balanced_accuracy_score, cohen_kappa_score)
    expected = [*recall_score(true, called, average=None), *(f(true, called) for f in overall)]
    assert list(table["ridge:kernel=rbf"]) == pytest.approx(expected)
    assert list(table["class"]) == ["50% <b>&", "'=1+1", "OA", "[a_b]", "OA", "AA", "kappa"]
    assert list(table["n_test"].dropna()) == list(np.unique(true, return_counts=True)[1])
    assert set(table["n_train"].dropna()) == {size}


def test_a_name_stays_text_and_method_columns_keep_the_spelling(run):
    page = run.folder.get("report.html").decode()
    assert "&lt;i&gt;" in page
    assert "<i>" not in page
    assert "croc" in set(run.results["method"])
    for name in ("methods.tex", "by_size.tex", "by_class.tex"):
        text = run.folder.get(name).decode()
        assert r"\$\textbackslash{}ell\_1\$" in text
        assert "ridge" not in text
        assert text.isascii()


def test_a_name_for_no_method_is_refused_before_anything_is_written(run, data, tmp_path):
    with pytest.raises(crdask.InputError, match="--name: unknown method 'stack'"):
        crdask.sweep(train=data, **JOB, name={"stack": "Ours"}, out=tmp_path / "run")
    with pytest.raises(crdask.InputError, match="did you mean 'ridge'"):
        crdask.reduce(run.path, name={"ridg": "Ours"}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_job_that_the_page_shows_keeps_the_names_of_the_methods_that_are_left(run, tmp_path):
    assert tomllib.loads(job_file(Findings(run)))["name"] == [["croc", OURS]]
    without = crdask.reduce(run.path, combiner="tuned", report=False, out=tmp_path)
    assert "name" not in tomllib.loads(job_file(Findings(without)))


def test_labels_in_figures_are_drawable_and_distinct():
    names = {"ridge": "提案法", **{each: f"{'x' * 40}{each}{'x' * 40}" for each in "ab"}}
    labels = method_labels(names)
    assert labels["ridge"] == "ridge"
    assert labels["a"] != labels["b"]


def test_all_that_print_as_the_highest_are_stressed():
    shares = np.array([[0.90001, 0.9, 0.8], [0.5, 0.5, 0.5], [np.nan, 0.1, 0.2]])
    assert highest_cells(shares) == [(0, 0), (0, 1), (2, 2)]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_tables_compile_and_fit_the_page(run, tmp_path, packages):
    large = ReportTable(
        "t", "Ünï `x`", ["Class", *"abcdefghijklmnop"], [["*", *["99.99"] * 16]] * 100
    )
    tables = [run.folder.get(f"{name}.tex").decode() for name in ("by_size", "by_class", "methods")]
    lines = [
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}",
        *tables,
        as_latex(large),
        r"\end{document}",
    ]
    (tmp_path / "paper.tex").write_text("\n".join(lines), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert ("Overfull" in done.stdout) == (packages == "booktabs")
    assert "too large" not in done.stdout
