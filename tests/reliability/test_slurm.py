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

    def run(*command, **environment):
        script = Path(__file__).with_name("slurm.sh")
        environment |= {"PATH": path, "PYTHONPATH": TESTS}
        process = processes.program(*ALONE, "bash", script, *command, **environment)
        status = process.wait()
        said = process.output + "".join(log.read_text() for log in tmp_path.glob("slurm-*.out"))
        assert status == 0, said
        assert "Chunks of scores: 36 computed" in said
        assert "Registered to: tls://" in " ".join(said.split())
        assert not list(tmp_path.glob(".crdask-*"))
        return said

    return run


def test_the_batch_script_runs_a_sweep_on_every_core_it_was_given(on_slurm, undisturbed, tmp_path):
    prolog = tmp_path / "prolog"
    prolog.write_text('#!/bin/sh\necho "print The workers have $SLURM_CPUS_ON_NODE cores."\n')
    prolog.chmod(0o755)
    said = on_slurm(
        *("sbatch", "--wait", "--ntasks=2", "--cpus-per-task=2"),
        *(JOBS / "slurm.sbatch", "study.toml"),
        SLURM_EXACT=1,  # a step gets only the cores that srun asks for
        SLURM_TASK_PROLOG=prolog,
    )
    assert "The workers have 4 cores." in said
    assert_same_run(tmp_path / "run", undisturbed)


def test_the_jobqueue_example_runs_a_sweep(on_slurm, undisturbed, tmp_path):
    pytest.importorskip("dask_jobqueue")
    on_slurm("python", JOBS / "jobqueue.py", "study.toml", "--jobs=2")
    assert_same_run(tmp_path / "run", undisturbed)
