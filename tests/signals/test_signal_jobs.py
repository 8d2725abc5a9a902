"""Signals through every command: sweep, report, importance, export, predict and update."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from runs import block_files, block_keys
from synthetic import waves

import crdask
from crdask.data.kinds import kind_of
from crdask.errors import InputError
from crdask.preprocessing.damage import Damage
from crdask.readers.signals.stacks import signals_in_memory

QUICK = {"candidate": "ridge", "resamples": 1, "scheduler": "sync", "quiet": True}
AXIS = np.arange(1000.0, 1400, 4)


def spectra(n_samples, axis=AXIS, seed=0):
    """Return a table of spectra on drifting baselines, whose second class has a peak at 1250 nm."""
    random, labels = np.random.default_rng(seed), np.arange(n_samples) % 2
    baselines = 2 + random.normal(0, 0.1, (n_samples, 2)) @ [axis / 1000, np.ones(len(axis))]
    peaks = labels[:, None] * np.exp(-(((axis - 1250) / 8) ** 2))
    values = baselines + peaks + random.normal(0, 0.05, baselines.shape)
    table = pd.DataFrame(values, columns=[f"{point:g} nm" for point in axis])
    return table.assign(label=np.array(["plain", "peaked"])[labels])


@pytest.fixture(scope="module")
def unequal(tmp_path_factory):
    """A run on signals of two channels and unequal lengths, one of which is labelled wrongly."""
    signals, labels = waves(range(30, 50), seed=1)
    labels[0] = 1
    out = tmp_path_factory.mktemp("unequal") / "run"
    crdask.sweep(
        train=waves(range(28, 52)), test=(signals, labels), kind="signal", out=out, **QUICK
    )
    return out


def test_the_report_draws_each_class_and_the_mistakes(unequal):
    page = (unequal / "report.html").read_text(encoding="utf-8")
    assert "s signals</h2>" in page and "each mistake in black" in page
    assert {"signals.png", "mistakes.png"} <= {path.name for path in unequal.glob("figures/*")}


def test_an_exported_model_keeps_the_lengths_and_takes_other_ones(unequal, tmp_path):
    crdask.export(unequal, tmp_path / "model")
    model = crdask.load_model(tmp_path / "model")
    training = model._classifier.model.training
    assert kind_of(training.schema).lengths(training.values).tolist() == list(range(28, 52))
    with pytest.warns(UserWarning, match="averaged 1 signal of up to 53 points down to 51"):
        assert model.score(*waves([25, 30, 40, 53], seed=2)) == 1


def test_explanations_draw_each_channel_to_the_end_of_the_signal(unequal, tmp_path):
    out = tmp_path / "why.csv"
    crdask.predict(unequal, waves([26, 51], seed=2)[0], explain=True, out=out, quiet=True)
    page = out.with_suffix(".html").read_text(encoding="utf-8")
    paths = [part.partition('"')[0] for part in page.split('<path class="new" d="')[1:]]
    assert [path.count("L") + 1 for path in paths] == [26, 26, 51, 51]
    assert "channel 2 of 2" in page


def test_a_model_takes_a_new_class_and_turns_strangers_away_until_then(unequal):
    noise = np.random.default_rng(0).normal
    steps = [np.linspace(-1, 1, length) + noise(0, 0.2, (2, length)) for length in range(30, 50)]
    model = crdask.load_model(unequal)
    known, _ = waves(range(30, 50), seed=3)
    assert model.rejected(steps, 0.1).mean() > model.rejected(known, 0.1).mean() + 0.5
    model.add(steps[::2], [2] * 10)
    assert (model.predict(steps[1::2]) == 2).all()
    training = model._classifier.model.training
    assert kind_of(training.schema).lengths(training.values)[24:].tolist() == list(range(30, 50, 2))


def test_adding_a_longer_signal_warns_of_it(unequal):
    with pytest.warns(UserWarning, match="averaged 1 signal of up to 55 points"):
        crdask.load_model(unequal).add(*waves([40, 55], seed=3))


def test_signals_in_other_units_are_not_added(unequal):
    signals, labels = waves(range(30, 50), seed=3)
    with pytest.raises(InputError, match="extrapolate"):
        crdask.load_model(unequal).add([1000 * signal for signal in signals], labels)


def test_near_copies_of_signals_stay_together(tmp_path):
    random = np.random.default_rng(0)
    walks = [random.normal(size=(2, length)).cumsum(axis=1) for length in range(30, 60)]
    copies = [walk + random.normal(0, 1e-3, walk.shape) for walk in walks for _ in range(3)]
    labels = np.arange(90) // 3 % 2
    model = crdask.CollaborativeClassifier(kind="signal").fit(copies, labels)
    groups = model._classifier.model.training.groups.reshape(30, 3)
    assert (groups == groups[:, :1]).all() and len(np.unique(groups)) == 30


def test_importance_names_the_range_of_the_peak_in_its_unit(tmp_path):
    spectra(80).to_csv(tmp_path / "a.csv", index=False)
    crdask.sweep(train=tmp_path / "a.csv", out=tmp_path / "run", report=False, **QUICK)
    crdask.reduce(tmp_path / "run", importance=True, report=False, quiet=True)
    assert pd.read_csv(tmp_path / "run/importance.csv")["feature"][0] == "1240 to 1256 nm"


def test_models_interpolate_new_spectra_and_refuse_those_that_fall_short(tmp_path):
    axis = np.arange(997.0, 1405, 3)
    table, shifted = spectra(40), spectra(20, axis, seed=1)
    fitted = crdask.CollaborativeClassifier().fit(table.iloc[:, :-1], table["label"])
    rows = [np.interp(AXIS, axis, row) for row in shifted.iloc[:, :-1].to_numpy()]
    by_numpy = pd.DataFrame(rows, columns=table.columns[:-1])
    fitted.save(tmp_path / "model")
    for model in (fitted, crdask.load_model(tmp_path / "model")):
        found = model.predict_proba(shifted.iloc[:, :-1])
        np.testing.assert_allclose(found, fitted.predict_proba(by_numpy), atol=1e-6)
        with pytest.raises(InputError, match="runs from 1027 to 1402"):
            model.predict(shifted.iloc[:, 10:-1])
    shifted.to_csv(tmp_path / "new.csv", index=False)
    crdask.update(tmp_path / "model", add=tmp_path / "new.csv", out=tmp_path / "more")
    training = crdask.load_model(tmp_path / "more")._classifier.model.training
    assert training.values.shape == (60, 100) and training.schema.signal.unit == "nm"


def test_a_run_of_a_table_keeps_its_meaning_and_lends_its_blocks_to_signals(tmp_path):
    spectra(40).to_csv(tmp_path / "a.csv", index=False)
    flags = QUICK | {"train": tmp_path / "a.csv", "out": tmp_path / "run", "report": False}
    run = crdask.sweep(kind="table", **flags)
    assert kind_of(run.plan.sample_schema).name == "table"
    before = block_files(tmp_path / "run")
    assert kind_of(crdask.sweep(**flags).plan.sample_schema).name == "signal"
    assert block_files(tmp_path / "run") == before != {}


def test_corruption_takes_a_share_of_each_signal_and_leaves_its_length():
    samples = signals_in_memory(waves(range(20, 60, 5))[0], "X", None)
    kind, rows = kind_of(samples.schema), samples.values
    damage = replace(Damage.fitted(rows, samples.schema, seed=0, resample=0), corrupt=0.4)
    damaged = damage.values(rows, np.arange(len(rows)))
    assert np.isfinite(damaged).all() and kind.lengths(damaged).tolist() == list(range(20, 60, 5))
    n_changed = (np.abs(kind.with_empty_padding(damaged) - rows) > 0).sum(axis=1)
    np.testing.assert_array_equal(n_changed, np.rint(0.4 * 2 * kind.lengths(rows)))


def test_a_sweep_corrupts_signals_but_does_not_occlude_them(tmp_path):
    flags = QUICK | {"train": waves(range(28, 68)), "kind": "signal", "report": False}
    run = crdask.sweep(corrupt=[0, 1], out=tmp_path / "run", **flags)
    accuracy = run.table("methods").groupby("corrupt")["test_accuracy"].max()
    assert accuracy[0] > accuracy[1] + 0.2
    with pytest.raises(InputError, match="--occlude"):
        crdask.sweep(occlude=0.2, out=tmp_path / "other", **flags)


@pytest.mark.slow
def test_worker_processes_give_the_same_scores(tmp_path):
    flags = {"train": waves(range(28, 52)), "kind": "signal", "resamples": 1, "report": False}
    runs = [
        crdask.sweep(scheduler=scheduler, workers=2, out=tmp_path / scheduler, **flags)
        for scheduler in ("sync", "processes")
    ]
    assert block_keys(tmp_path / "sync") == block_keys(tmp_path / "processes")
    assert runs[0].table("results").equals(runs[1].table("results"))
