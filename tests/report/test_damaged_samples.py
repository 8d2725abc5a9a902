"""The report shows, and importance disturbs, the very damaged samples that a sweep scored."""

from pathlib import Path

import numpy as np
import pytest
from synthetic import faces

import crdask
from crdask.report import canvas
from crdask.report.findings import Findings
from crdask.report.sections.damage import damage_section
from crdask.report.sections.mistakes import mistakes_section
from crdask.report.sections.weights import weights_section

X, Y = faces(10)
QUIET = {"report": False, "quiet": True}
STUDY = QUIET | {"candidate": ["ridge", "nsc:rank=2"], "combiner": "stack", "scale": "unit"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    levels = {"occlude": [0.3, 0.5], "corrupt": [0.7, 0.9], "resamples": 2}
    return crdask.sweep(train=(X, Y), out=tmp_path_factory.mktemp("damage"), **STUDY, **levels)


@pytest.fixture
def drawn(monkeypatch):
    """The pictures that figures are given, in order."""
    pictures, draw = [], canvas.draw_picture

    def record(page, picture, *place):
        pictures.append(picture)
        return draw(page, picture, *place)

    monkeypatch.setattr(canvas, "draw_picture", record)
    return pictures


def assert_was_scored(run, values, sample, resample, setting):
    """Ridge gives these values the scores that the sweep stored for the sample."""
    stored = run.residuals(resample=resample, **setting)
    train = np.setdiff1d(np.arange(len(X)), stored["sample"])
    rows = np.vstack([X[train].reshape(len(train), -1), values.ravel()]).astype(float)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    expected = crdask.residuals(rows[:-1], Y[train], rows[-1:], STUDY["candidate"])
    np.testing.assert_allclose(stored.sel(sample=sample), expected[0], rtol=1e-4)


def test_one_sample_is_drawn_clean_and_as_each_level_scored_it(run, drawn):
    findings = Findings(run)
    _, *charts = damage_section(findings).blocks
    assert [chart.name for chart in charts] == ["damage", "occlude", "corrupt"]
    sample = int(run.residuals()["sample"][0])
    clean, *damaged = drawn
    gain, offset = np.polyfit(clean.ravel(), X[sample].ravel(), 1)
    np.testing.assert_allclose(gain * clean + offset, X[sample], atol=1e-6)
    for picture, setting in zip(damaged, findings.settings, strict=True):
        assert_was_scored(run, gain * picture + offset, sample, 0, setting)


def test_a_mistake_is_drawn_as_its_own_split_damaged_it(run, drawn):
    findings = Findings(run)
    mistakes_section(findings)
    mistakes = run.table("mistakes").head(len(drawn))
    assert set(mistakes["resample"]) == {0, 1}
    for picture, sample, resample in zip(
        drawn, mistakes["sample"], mistakes["resample"], strict=True
    ):
        values = findings.as_scored(sample, resample)
        assert_was_scored(run, values, sample, resample, findings.setting)
        np.testing.assert_allclose(picture.ravel(), (values - values.min()) / np.ptp(values))


def test_importance_starts_from_the_accuracy_on_the_damaged_samples(tmp_path):
    rows = X.reshape(60, -1)[:, :12]
    run = crdask.sweep(train=(rows, Y), corrupt=0.6, resamples=2, out=tmp_path, **STUDY)
    accuracy = run.methods.set_index("method").loc[run.summary["chosen"]["method"], "test_accuracy"]
    table = crdask.reduce(tmp_path, importance=True, **QUIET).table("importance")
    assert table["undisturbed"].iloc[0] == pytest.approx(accuracy)
    assert accuracy < 0.8


def test_the_weights_for_damaged_queries_are_tabled_and_reported(run, tmp_path):
    assert "damaged_weight" not in run.weights
    flags = {"view": ["raw", "orientations"], "combiner": ["stack", "crboost"], "resamples": 1}
    adaptive = crdask.sweep(train=(X, Y), out=tmp_path, **QUIET, **flags)
    table = adaptive.weights.dropna(subset="damaged_weight")
    assert set(table["method"]) == {"stack"}
    blend = adaptive.choice.settings[0].blend("stack", [0])
    np.testing.assert_allclose(table["damaged_weight"], blend.damaged.weights)
    influence = blend.damaged.weights * adaptive.residuals("damaged").std("class").mean("sample")
    np.testing.assert_allclose(table["damaged_share"], influence / influence.sum(), atol=1e-6)
    _, sentence, _, shares = weights_section(Findings(adaptive)).blocks
    assert "second set of weights" in sentence
    assert "Stack if damaged" in [row[0] for row in shares.rows]


@pytest.mark.slow
def test_a_papers_files_have_each_kind_of_damage(run, tmp_path):
    reduced = crdask.reduce(run.path, out=tmp_path, report=True, figure_width=3.4, quiet=True)
    for name in ("damage", "occlude", "corrupt"):
        assert Path(reduced.path, f"figures/{name}.pdf").exists()
    latex = Path(reduced.path, "by_occlude.tex").read_text("utf-8")
    assert r"70\% corrupted" in latex
    assert r"30\% & 50\%" in latex
