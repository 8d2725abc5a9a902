"""The shipped cluster examples, on a real SLURM in a network namespace with only loopback."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from processes import TESTS
from runs import assert_same_run

JOBS = Path(TESTS).parent / "jobs"
ALONE = ("unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("namespaces"),
    pytest.mark.skipif(not shutil.which("sbatch"), reason="no SLURM; .ci/services installs it"),
]


@pytest.fixture
def on_slurm(study, processes, tmp_path):
    keys = study.flags | {"out": "run"}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (tmp_path / "study.toml").write_text("".join(lines))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def run(*command):
        script = Path(__file__).with_name("slurm.sh")
        process = processes.program(*ALONE, "bash", script, *command, PATH=path, PYTHONPATH=TESTS)
        status = process.wait()
        said = process.output + "".join(log.read_text() for log in tmp_path.glob("slurm-*.out"))
        assert status == 0, said
        assert "Blocks: 36 computed" in said
        assert "Registered to: tls://" in " ".join(said.split())
        assert not list(tmp_path.glob(".crdask-*"))

    return run


def test_the_batch_script_runs_a_sweep(on_slurm, undisturbed, tmp_path):
    on_slurm("sbatch", "--wait", "--ntasks=2", JOBS / "slurm.sbatch", "study.toml")
    assert_same_run(tmp_path / "run", undisturbed)


def test_the_jobqueue_example_runs_a_sweep(on_slurm, undisturbed, tmp_path):
    pytest.importorskip("dask_jobqueue")
    on_slurm("python", JOBS / "jobqueue.py", "study.toml", "--jobs=2")
    assert_same_run(tmp_path / "run", undisturbed)
