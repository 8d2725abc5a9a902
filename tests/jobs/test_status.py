"""`status` and `sweep --dry-run`, as real processes."""

import json
import re

from runs import block_keys

import crdask
from crdask.pipeline.sweep.memory_estimate import format_bytes


def test_status_counts_and_names_what_is_lacking(finished, processes):
    missing, damaged = block_keys(finished)[:2]
    (finished / "residuals.zarr" / missing).unlink()
    (finished / "residuals.zarr" / damaged).write_bytes(b"")
    status = json.loads(processes.job("status", finished, "--json").ends())
    assert status["blocks"] == {"done": 34, "missing": 1, "damaged": 1, "failed": 0}
    assert status["bytes"] == sum(p.stat().st_size for p in finished.rglob("*") if p.is_file())
    said = processes.job("status", finished).ends()
    for words in ("is not complete", f"missing: {missing}", f"damaged: {damaged}"):
        assert words in said


def test_a_dry_run_writes_nothing_and_foretells_the_store(study, undisturbed, processes, tmp_path):
    said = processes.job("sweep", *study.arguments(tmp_path / "run", dry_run=True)).ends()
    assert not (tmp_path / "run").exists()
    assert re.search(
        r"Chunks of scores: 36 to compute in \d+ tasks; 0 are done.\nMemory per worker", said
    )
    assert re.search(r"Time: about \d+ s on \d+ thread", said)
    store = undisturbed / "residuals.zarr"
    size = sum((store / key).stat().st_size - 4 for key in block_keys(undisturbed))
    assert f"Store size: {format_bytes(size)} more of scores" in said


def test_a_dry_run_counts_only_what_an_extension_adds(study, finished, processes):
    said = processes.job("sweep", *study.arguments(finished, dry_run=True, realizations=4)).ends()
    assert re.search(r"Chunks of scores: 12 to compute in \d+ tasks; 36 are done", said)
    assert crdask.status(finished)["complete"]


def test_a_job_too_large_for_memory_is_refused_before_it_starts(study, processes, tmp_path):
    arguments = study.arguments(tmp_path / "run", dim=10**10, candidate="ridge")
    assert "of memory but a worker's thread has" in processes.job("sweep", *arguments).ends(2)
    assert not (tmp_path / "run").exists()
