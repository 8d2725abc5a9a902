import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from synthetic import subspace_data

import crdask
from crdask.config.options import CompareOptions
from crdask.files import open_folder
from crdask.pipeline.compare.job import compare_runs
from crdask.pipeline.compare.runs import ComparedRun

FORMATS = Path(__file__).parents[2] / "store"
PAIR = ["ridge", "nsc:rank=2"]


def sweep(out, data_seed, **flags):
    usual = {"train_per_class": 8, "resamples": 1, "candidate": PAIR, "combiner": "croc"}
    data = subspace_data([25] * 3, noise=0.7, seed=data_seed)
    return crdask.sweep(train=data, **usual | flags, report=False, quiet=True, out=out).path


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    varied = {"train_per_class": [5, 8], "dim": [4, 5, 6], "realizations": 1, "resamples": 3}
    return {
        "a": sweep(folder / "a", 0, name={"croc": "Ours <b>$_$"}),
        "b": sweep(folder / "b", 1, baseline="knn"),
        "a again": sweep(folder / "a-again", 0, seed=1),
        "varied": sweep(folder / "varied", 2, **varied),
    }


def compared(locations, out, **flags):
    """Without the diagram, which takes most of the time."""
    return compare_runs(locations, CompareOptions(out=out, **flags), lambda comparison: {})


def accuracies(run):
    return crdask.open_run(run).methods.set_index("method")["test_accuracy"]


def test_the_files_rank_what_every_run_has_and_each_runs_chosen_model(runs, tmp_path):
    found = crdask.compare([runs["a"], runs["b"]], out=tmp_path)
    expected = pd.DataFrame([accuracies(runs[name]) for name in "ab"]).drop(columns="knn")
    expected["chosen"] = [crdask.open_run(runs[name]).summary["chosen"]["test"] for name in "ab"]
    ranks = pd.read_csv(tmp_path / "ranks.csv").set_index("method")
    assert ranks["mean_rank"].to_dict() == expected.rank(axis=1, ascending=False).mean().to_dict()
    assert list(ranks.loc[[*PAIR, "croc"], "name"]) == ["CRC", "NSC", "Ours <b>$_$"]
    assert found.warnings == [
        f"Only the methods that every run has are ranked: k-NN is not in {runs['a']}."
    ]

    page = (tmp_path / "comparison.html").read_text(encoding="utf-8")
    assert "too few data sets to conclude anything" in page
    assert "Ours &lt;b&gt;" in page
    assert "<b>" not in page
    assert r"\$\_\$" in (tmp_path / "ranks.tex").read_text(encoding="utf-8")
    assert (
        np.asarray(Image.open(tmp_path / "figures/critical-difference.png").convert("L")).std() > 10
    )


def test_runs_of_one_data_set_are_averaged_and_count_once(runs, tmp_path):
    found = compared([runs["a"], runs["b"], runs["a again"], runs["a"]], tmp_path, method=PAIR)
    first, second = (accuracies(runs[name])[PAIR] for name in ("a", "a again"))
    assert not first.equals(second)
    assert list(found.scores.index) == ["a", "b"]
    assert list(found.scores.loc["a"]) == pytest.approx(list((first + second) / 2))
    assert "not independent" in found.warnings[0]


def test_a_file_read_with_fewer_columns_is_the_same_data_set(tmp_path):
    X, y = subspace_data([10, 10])
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(tmp_path / "t.csv", index=False)
    flags = {"train": tmp_path / "t.csv", "candidate": PAIR, "resamples": 1, "report": False}
    two = [
        crdask.sweep(**flags, combiner="croc", ignore=[each], out=tmp_path / each).path
        for each in ("x0", "x1")
    ]
    assert len(compared(two, tmp_path / "out").scores) == 1


@pytest.mark.parametrize(("wanted", "size"), [({}, 8), ({"train_size": "5"}, 5)])
def test_each_split_takes_the_setting_that_validates_best_in_one_condition(runs, wanted, size):
    run, results = ComparedRun.open(runs["varied"], wanted), crdask.open_run(runs["varied"]).results
    expected, oracle = [], []
    for _, split in results.query("train_size == @size and method == 'ridge'").groupby("resample"):
        expected.append(split["test_accuracy"][split["validation_accuracy"].idxmax()])
        oracle.append(split["test_accuracy"].max())
    assert expected != oracle
    assert run.score("ridge") == pytest.approx(np.mean(expected))
    assert run.score("tuned:family=ridge") == run.score("ridge")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"method": ["ridge", "knn"]}, "knn is not in .*a. Leave out"),
        ({"method": ["ridg", "croc"]}, "did you mean 'ridge'"),
        ({"method": ["ridge", "ridge"]}, "takes two methods"),
        ({"name": {"stack": "Ours"}}, "--name: unknown method 'stack'"),
        ({"setting": "dim=4"}, "unknown condition 'dim'"),
        ({"setting": "train_size=5"}, "has no chosen model with train_size=5"),
    ],
)
def test_what_cannot_be_compared_is_refused(runs, tmp_path, flags, message):
    with pytest.raises(crdask.InputError, match=message):
        crdask.compare(runs["a"], runs["b"], out=tmp_path / "out", **flags)
    assert not (tmp_path / "out").exists()


def test_results_that_were_edited_are_refused(runs, tmp_path):
    run = shutil.copytree(runs["a"], tmp_path / "run")
    pd.read_csv(run / "results.csv").round(1).to_csv(run / "results.csv", index=False)
    with pytest.raises(crdask.InputError, match="changed or missing; reduce the run again"):
        crdask.compare(run, runs["b"], out=tmp_path / "out")


def test_only_files_that_a_comparison_wrote_are_replaced(runs, tmp_path):
    two = [runs["a"], runs["b"]]
    (tmp_path / "notes.txt").write_text("mine")
    compared(two, tmp_path)
    compared(two, tmp_path, method=PAIR)
    (tmp_path / "pairs.csv").write_text("edited")
    with pytest.raises(crdask.InputError, match=r"pairs\.csv exists.*--overwrite"):
        compared(two, tmp_path)
    assert len(pd.read_csv(tmp_path / "ranks.csv")) == 2
    assert (tmp_path / "pairs.csv").read_text() == "edited"
    compared(two, tmp_path, overwrite=True)
    assert len(pd.read_csv(tmp_path / "pairs.csv")) == 6
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_run_of_format_1_is_compared_as_it_is(runs, tmp_path):
    old = shutil.copytree(FORMATS / "format-1/run", tmp_path / "old")
    before = open_folder(old).sizes()
    found = compared([old, runs["a"]], tmp_path / "out", method=["nsc:rank=2", "croc", "chosen"])
    expected = [*accuracies(old)[["nsc:rank=2", "croc", "lasso"]]]
    assert list(found.scores.loc["data"]) == pytest.approx(expected)
    assert open_folder(old).sizes() == before


@pytest.mark.slow
def test_runs_on_s3_are_compared_into_s3(runs, bucket, tmp_path):
    here, there = open_folder(runs["a"]), open_folder(f"{bucket}/a")
    for key in here.sizes():
        there.put(key, here.get(key))
    compared([runs["a"], runs["b"]], tmp_path)
    crdask.compare(there.location, runs["b"], out=f"{bucket}/out")
    assert open_folder(f"{bucket}/out").get("ranks.csv") == (tmp_path / "ranks.csv").read_bytes()


@pytest.mark.slow
def test_the_command_concludes_only_with_enough_data_sets(processes, tmp_path):
    weak = "sklearn.dummy:DummyClassifier"
    six = [sweep(tmp_path / f"{seed}", seed, baseline=weak) for seed in range(6)]
    flags = ["--out", str(tmp_path / "out"), "--method", "ridge", "--method", weak]
    assert "too few data sets" in processes.job("compare", *six[:5], *flags).ends()
    said = processes.job("compare", *six, *flags).ends()
    assert "CRC ranks best, and is clearly better than DummyClassifier" in said
    assert pd.read_csv(tmp_path / "out/pairs.csv")["p_holm"][0] == 2 / 2**6
    three = compared(six, tmp_path / "three", method=[*PAIR, weak]).verdict
    assert "3 methods take 7 data sets, and there are 6. That is enough for 2 methods" in three
