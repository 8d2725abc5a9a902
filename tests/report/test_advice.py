"""The advice follows from the run's evidence, and its command works."""

import shlex
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from synthetic import clusters, exclusive_or, faces, subspace_data

import crdask
from crdask.config.options import Job
from crdask.report.findings import Findings
from crdask.report.prose.advice import advice_for

QUICK = {"combiner": "tuned", "resamples": 1, "quiet": True, "report": False}
LINEAR = "ridge:rule=sum,eps=1"


@pytest.fixture
def advised(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def advised(train, **flags):
        """The run on this data in a file, the advice's first paragraph, and its command."""
        if isinstance(train, pd.DataFrame):
            train.to_csv(file := "my data.csv", index=False)
        else:
            np.savez(file := "my data.npz", X=train[0], y=train[1])
        run = crdask.sweep(train=file, out="my run", **QUICK | flags)
        text, *_, listing = advice_for(Findings(run))
        return run, text, shlex.split(listing.text)

    return advised


def follow(words):
    done = CliRunner().invoke(import_module(f"crdask.jobs.{words[1]}").command, words[2:])
    assert done.exit_code == 0, (done.output, done.exception)


def score(folder):
    return crdask.open_run(folder).summary["chosen"]["test"]


def test_a_rising_curve_asks_for_more_measurements_and_they_help(advised):
    data = clusters([60] * 4, n_features=30, noise=2)
    run, text, command = advised(data, dim=[4, 16], realizations=1, candidate=LINEAR)
    before, after = (choice["test"] for choice in run.summary["choices"])
    assert f"from {before:.0%} with 4 to {after:.0%} with 16" in text
    follow([*command, "--no-report"])
    again = crdask.open_run("my run").summary
    assert [setting["dim"] for setting in again["settings"]] == [4, 16, 30]
    assert again["blocks"]["reused"] and again["chosen"]["test"] > after


def test_a_baseline_that_wins_is_advised_and_can_be_saved(advised):
    _, text, command = advised(exclusive_or(200, 2), candidate=LINEAR, baseline="knn")
    assert text.startswith("Use the baseline k-NN.")
    follow(command)
    samples, labels = exclusive_or(200, 2, seed=1)
    assert crdask.load_model("model").score(samples, labels) > 0.85


def test_data_in_memory_gets_keywords_that_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = {"train": exclusive_or(80, 2), "candidate": LINEAR, **QUICK}
    text, instruction, listing = advice_for(Findings(crdask.sweep(**flags)))
    assert text.startswith("Try crdask's defaults.") and "crdask.sweep" in instruction
    job = Job.model_validate(flags | eval(f"dict({listing.text})"))
    assert job.candidate == job.combiner == ()


def test_a_faultless_model_is_left_alone(advised):
    _, text, command = advised(clusters([30] * 3, noise=0.2), candidate=LINEAR)
    assert "little to improve" in text and command[1] == "export"


@pytest.mark.slow
def test_the_defaults_are_advised_over_a_poor_method_and_beat_it(advised):
    flags = {"candidate": LINEAR, "dim": 2, "realizations": 1, "name": {LINEAR: "Mine"}}
    run, text, command = advised(exclusive_or(200, 3), **flags)
    assert "only the methods that you named and reduced each sample to 2 Gaussian" in text
    follow([*command, "--no-report"])
    assert score(command[-1]) > run.summary["chosen"]["test"] + 0.2


@pytest.mark.slow
def test_neglected_small_classes_ask_for_the_balanced_metric_and_it_helps(advised):
    data = clusters([400, 40], n_features=6, noise=2)
    run, text, command = advised(data, candidate=LINEAR, combiner="stack")
    assert text.startswith("Give the small classes more weight.")
    follow(command)
    assert score("my run") > run.summary["chosen"]["balanced_accuracy"] + 0.05


@pytest.mark.slow
def test_many_wrong_labels_ask_for_an_audit_that_finds_them(advised):
    samples, labels = clusters([50] * 3)
    labels[:20] = (labels[:20] + 1) % 3
    _, text, command = advised((samples, labels), candidate=LINEAR)
    assert text.startswith("Check the labels.")
    follow(command)
    assert len(set(pd.read_csv("doubts.csv")["row"][:20]) & set(range(20))) >= 17


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[2, 8], 4])
def test_labels_that_no_split_used_go_into_the_saved_model(advised, sizes):
    data = subspace_data([60] * 3, noise=0.8)
    run, text, command = advised(data, train_per_class=sizes, candidate="nsc:rank=3")
    assert "180" in text and ("Going from 6 to 24" in text) == (sizes != 4)
    follow(command)
    new = subspace_data([100] * 3, noise=0.8, seed=1)
    assert crdask.load_model("model").score(*new) > run.summary["chosen"]["test"]


@pytest.mark.slow
def test_a_subspace_that_more_samples_would_overfill_is_not_refitted_on_them(advised):
    _, text, _ = advised(subspace_data([60] * 3, noise=0.8), train_per_class=8, candidate="nsc")
    assert text.startswith("Try crdask's defaults.")
    follow(shlex.split(Findings(crdask.open_run("my run")).model_command("audit")))


@pytest.mark.slow
def test_a_model_at_chance_sends_the_user_to_the_data(advised):
    random = np.random.default_rng(0)
    _, text, command = advised((random.normal(size=(60, 4)), np.arange(60) % 2))
    assert text.startswith("Check the data first.") and command[-1] == "--dry-run"
    follow(command)


@pytest.mark.slow
def test_a_test_set_from_elsewhere_is_noticed(advised):
    samples, labels = clusters([40] * 3, seed=1)
    labels[::3] = (labels[::3] + 1) % 3  # they were labelled by other rules
    np.savez("test.npz", X=samples, y=labels)
    _, text, command = advised(clusters([40] * 3), test="test.npz", candidate=LINEAR)
    assert "more like the test samples" in text
    np.savez("new.npz", X=samples)
    follow([word.replace("UNLABELLED", "new.npz") for word in command])
    assert len(pd.read_csv("next.csv")) == 20


@pytest.mark.slow
def test_subjects_with_many_noisy_samples_are_better_judged_whole(advised):
    samples, labels = clusters([600] * 2, n_features=4, noise=2.5)
    table = pd.DataFrame(samples, columns=list("abcd"))
    table = table.assign(label=labels, mouse=[f"{y}-{row % 30}" for row, y in enumerate(labels)])
    _, text, command = advised(table, group="mouse", folds=5, candidate=LINEAR)
    assert text.startswith("Judge each mouse by all its samples together.")
    follow([word.replace("NEW_DATA", "my data.csv") for word in command])
    assert len(pd.read_csv("labels.csv")) == 60


@pytest.mark.slow
def test_hard_colour_images_ask_for_an_encoder(advised):
    images, labels = faces(8, n_people=3, side=8)
    noise = np.random.default_rng(0).normal(0, 150, (*images.shape, 3))
    data = (images[..., None] + noise).clip(0, 255).astype(np.uint8), labels
    _, text, command = advised(data, view="raw")
    assert text.startswith("Add a pretrained network.")
    assert "--view raw --view encoder" in " ".join(command)


@pytest.mark.slow
def test_with_nothing_else_to_try_the_two_classes_that_are_confused_are_named(advised):
    samples, labels = clusters([30, 30, 60], n_features=6, noise=0.4)
    labels[np.flatnonzero(labels == 2)[::2]] = 3
    _, text, command = advised((samples, labels), folds=3, combiner="stack")
    assert "Start with '2' and '3'" in text and "--train-per-class" in command
