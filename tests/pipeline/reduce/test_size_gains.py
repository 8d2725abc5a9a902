import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from synthetic import clusters, patient_table

import crdask
from benchmarks.intervals import coverage_and_width
from benchmarks.size_gains import DESIGNS, gains
from crdask.combine.uncertainty import Difference, Estimate
from crdask.jobs import sweep as sweep_job
from crdask.report.findings import Findings
from crdask.report.sections.labels import more_labels_section

QUICK = {"candidate": "ridge", "combiner": "tuned", "quiet": True, "report": False}
DATA = clusters([30, 24, 20], noise=2.5)


def outcomes_by_row(size, folder, **flags):
    run = crdask.sweep(train=DATA, train_per_class=size, out=folder, **QUICK | flags)
    table = run.predictions.set_index("row")
    return (table["true"] == table["label"]).astype(float)


def test_on_one_test_file_the_gain_is_the_paired_difference(tmp_path):
    flags = {
        "test": clusters([60] * 3, noise=2.5, seed=1),
        "resamples": 1,
        "candidate": "ridge:eps=3",
    }
    change = outcomes_by_row(12, tmp_path, **flags) - outcomes_by_row(2, tmp_path, **flags)
    run = crdask.sweep(train=DATA, train_per_class=[12, 2], out=tmp_path, **QUICK | flags)
    (gain,) = run.summary["size_gains"]
    expected = Difference(Estimate(change.mean(), change.sem(), 179), 180, 1 / 180)
    assert (gain["smaller"]["n_train"], gain["larger"]["n_train"]) == (6, 36)
    assert gain["mean"] == pytest.approx(change.mean()) and gain["interval"][0] > 0
    assert gain["interval"] == pytest.approx(expected.interval())
    assert run.summary["size_sweep"] is None and not gain["training_varies"]
    verdict, table = more_labels_section(Findings(run)).blocks
    assert verdict.startswith("Probably.") and table.rows[0][-1].endswith("*")


def test_samples_are_paired_though_the_sizes_test_different_ones(tmp_path):
    before, after = (outcomes_by_row(size, tmp_path, resamples=1) for size in (3, 12))
    run = crdask.sweep(train=DATA, train_per_class=[3, 12], resamples=1, out=tmp_path, **QUICK)
    (gain,) = run.summary["size_gains"]
    terms = [(each - each.mean()) / len(each) for each in (after, before)]
    n_tested = len(after)
    variance = (terms[0].sub(terms[1], fill_value=0) ** 2).sum() * n_tested / (n_tested - 1)
    estimate = Estimate(after.mean() - before.mean(), variance**0.5, n_tested - 1)
    assert gain["interval"] == pytest.approx(
        Difference(estimate, n_tested, 1 / n_tested).interval()
    )


def test_a_few_test_samples_that_both_sizes_get_right_do_not_rule_out_a_gain(tmp_path):
    flags = {"train": clusters([10] * 3), "test": clusters([10] * 3, seed=1), "resamples": 1}
    run = crdask.sweep(train_per_class=[4, 8], out=tmp_path, **QUICK | flags)
    assert run.summary["size_gains"][0]["interval"] == pytest.approx([-3 / 30, 3 / 30])
    assert more_labels_section(Findings(run)).blocks[0].startswith("This run cannot tell.")


@pytest.mark.slow
def test_each_condition_has_its_own_gains_on_the_splits_that_two_sizes_share(tmp_path):
    flags = {"train_per_class": [2, 6, 12], "noise": [0, 0.5], "dim": 12, "realizations": 2}
    found = crdask.sweep(train=DATA, out=tmp_path, **QUICK | flags).summary["size_gains"]
    steps = [(gain["condition"]["noise"], gain["larger"]["train_size"]) for gain in found]
    assert steps == [("0", 6), ("0", 12), ("0.5", 6), ("0.5", 12)]
    for gain in found:
        assert gain["n_splits"] == 5 and gain["training_varies"]
        assert gain["mean"] == pytest.approx(gain["larger"]["test"] - gain["smaller"]["test"])
        assert gain["interval"][0] < gain["mean"] < gain["interval"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"train_per_class": 1},
        {"test": "my data.npz", "folds": None, "train_per_class": 10, "train": "other.npz"},
        {"test": "other.npz", "order": "first"},
        {"folds": 2, "resamples": None, "validation_per_class": 3},
        {"test_per_class": 15, "limit_per_class": 22},
        {"projection": "pca", "dim": 24},
        {"train": "patients.csv", "group": "patient", "metric": "balanced"},
    ],
    ids=str,
)
def test_with_one_size_the_printed_command_gives_the_gains(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("my data.npz", X=DATA[0], y=DATA[1])
    np.savez("other.npz", **dict(zip("Xy", clusters([12] * 3, noise=2.5, seed=1), strict=True)))
    patient_table(30).to_csv("patients.csv", index=False)
    run = crdask.sweep(**QUICK | {"train": "my data.npz", "resamples": 1} | flags)
    command = more_labels_section(Findings(run)).blocks[-1].text
    assert command == run.summary["size_sweep"]["command"] and not run.summary["size_gains"]
    words = shlex.split(command)
    done = CliRunner().invoke(sweep_job.command, [*words[2:], "--no-report", "--quiet"])
    assert done.exit_code == 0, done.exception
    last = crdask.open_run(words[-1]).summary["size_gains"][-1]
    own = run.plan.setting_plans[0].split.counts["train"][0]
    assert last["smaller"]["n_train"] < last["larger"]["n_train"] >= 0.6 * own


@pytest.mark.slow
def test_the_report_gives_keywords_for_data_in_memory_and_lists_doubtful_labels(tmp_path):
    samples, labels = clusters([20] * 3)
    labels[9] = (labels[9] + 1) % 3
    crdask.sweep(train=(samples, labels), out=tmp_path, **QUICK | {"report": True})
    page = html.unescape(Path(tmp_path, "report.html").read_text(encoding="utf-8"))
    assert re.search(r"size-sweep.>train_per_class=\[0.17, 0.35, 0.7\], resamples=5, out='", page)
    assert re.findall(r"row \d+", re.search("(?s)doubtful-labels.*?</table>", page)[0]) == ["row 9"]


@pytest.mark.slow
def test_the_interval_of_a_gain_covers_the_truth():
    by_study = [gains(*DESIGNS["35% to 70% of 120, 5 splits"], seed) for seed in range(200, 400)]
    for estimates in zip(*by_study, strict=True):
        coverage, width = coverage_and_width(estimates)
        assert coverage >= 0.92 and width < 1.5
