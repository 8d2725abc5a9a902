"""The job files under jobs/, beside Chi and Porikli's own figures."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from synthetic import subspace_data

from crdask.config.job_file import load_job

SCRIPT = Path(__file__).parents[1] / "jobs/paper.py"
paper = runpy.run_path(str(SCRIPT))


@pytest.mark.parametrize("name", paper["JOBS"])
def test_a_job_file_is_sound_and_finds_its_data_under_the_data_folder(name):
    assert load_job(paper["JOBS"][name], {"data_dir": "/data"}).train.startswith("/data/")


@pytest.mark.slow
def test_one_command_runs_the_ar_jobs_on_a_made_file_and_skips_the_rest(processes, tmp_path):
    variables = {}
    for seed, part in enumerate(("train", "test")):
        samples, labels = subspace_data([7] * 60, n_features=60 * 43, seed=seed)
        variables[f"New{part.title()}_DAT"] = np.clip(128 + 20 * samples.T, 0, 255).astype(np.uint8)
        variables[f"{part}labels"] = labels[None] + 1.0
    scipy.io.savemat(tmp_path / "AR_DAT.mat", variables)
    said = processes.program(sys.executable, SCRIPT, "--data-dir", tmp_path).ends()
    assert said.count("Skipped") == len(paper["JOBS"]) - 2
    assert "figure7, all 2,580 features" in said
    for figure in ("figure7/figures/paths-by-setting.pdf", "figure9/figures/dim.pdf"):
        assert (tmp_path / "runs/paper" / figure).exists()


@pytest.fixture
def accuracies(real_data, tmp_path):
    """For each of a table's settings: our figures, and the differences from the paper's."""

    def run(name):
        done = paper["run_job"](name, real_data, tmp_path, quiet=True)
        for published in paper["PAPER"][name]:
            figures = published.figures
            ours = {method: paper["ours"](done, published.setting, method)[0] for method in figures}
            yield ours, {m: abs(ours[m] - theirs) for m, theirs in figures.items() if theirs}

    return run


@pytest.mark.slow
def test_table_2_is_reproduced_on_eigenvectors(accuracies):
    (ours, gaps), _ = accuracies("table2")
    assert ours["nsc"] == pytest.approx(83.82, abs=1e-9)
    assert max(gaps.values()) <= 0.5


@pytest.mark.slow
def test_table_6_is_reproduced_once_each_samples_residuals_are_shares(accuracies):
    ((ours, gaps),) = accuracies("table6")
    assert max(gap for method, gap in gaps.items() if not method.startswith("crboost")) <= 2
    assert ours["crboost:domain=shares"] == pytest.approx(75.07, abs=2)
    assert ours["crboost-t:domain=shares"] == pytest.approx(75.85, abs=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["table4", "table5"])
def test_tables_4_and_5_are_reproduced_and_each_blend_beats_every_candidate(accuracies, name):
    for ours, gaps in accuracies(name):
        assert max(gaps.values()) <= 2
        blends = [ours.pop(method) for method in ("crboost", "crboost-t", "stack")]
        assert min(blends) > max(ours.values())
