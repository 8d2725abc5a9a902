"""A job on five hosts that share only the installed code, with S3 far away and often busy."""

import io
import re
import shutil
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from hosts import Switch
from processes import TESTS
from proxy import Proxy
from runs import assert_same_run, block_keys

import crdask
from crdask.files import open_folder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("namespaces")]
PYTHON = (sys.executable, "-m")
IMPORTS = f"{Path(crdask.__file__).parents[1]}:{TESTS}"  # the workers lack the tests' candidate


@pytest.fixture
def switch(processes, tmp_path_factory):
    if not shutil.which("ip"):
        pytest.skip("iproute2's `ip` is not on PATH")
    return Switch(processes, tmp_path_factory.getbasetemp())


@pytest.fixture
def distant(switch, s3_settings):
    with Proxy(s3_settings["AWS_ENDPOINT_URL"], switch.listen()) as proxy:
        proxy.latency, proxy.faults = 0.02, cycle([None] * 49 + ["busy"])
        yield proxy


def start(host, s3, *command, **environment):
    """The keys are in a profile on the host's own disk."""
    (host.files / ".aws").mkdir(exist_ok=True)
    keys = "aws_access_key_id = dummy\naws_secret_access_key = dummy"
    (host.files / ".aws/config").write_text(f"[profile lab]\n{keys}\nendpoint_url = {s3.url}\n")
    settings = {
        "AWS_PROFILE": "lab",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",  # the least; it is 30 s by default
    }
    return host.program(*PYTHON, *command, **settings, **environment)


def wrote_blocks(host, s3):
    writes = (each for each in s3.requests if (each.client, each.method) == (host.address, "PUT"))
    return any("_validation_" in each.path or "_test_" in each.path for each in writes)


def test_separate_hosts_give_the_local_results_though_one_is_cut_off(
    study, undisturbed, bucket, switch, distant, tmp_path
):
    head, desk, *nodes = map(switch.add_host, ("head", "desk", "node1", "node2", "node3"))
    address, out = f"tcp://{head.address}:8786", f"{bucket}/run #1"
    scheduler = start(head, distant, "dask", "scheduler", f"--host={address}", "--no-dashboard")
    for node in nodes:
        (node.files / "brake").touch()
        options = ("--no-nanny", "--nthreads=1", "--no-dashboard", f"--host={node.address}")
        start(node, distant, "dask", "worker", address, *options, BRAKE="brake", BRAKE_SECONDS=0.5)
    scheduler.reaches(lambda: scheduler.output.count("Register worker") == 3, "three workers")
    for name in ("train", "test"):
        shutil.copy(study.flags[name], desk.files)
    arguments = study.arguments(out, train="train.npz", test="test.npz", scheduler=address)
    driver = start(desk, distant, "crdask.jobs.sweep", *arguments, PYTHONPATH=IMPORTS)

    writers = lambda: [node for node in nodes if wrote_blocks(node, distant)]  # noqa: E731
    driver.reaches(writers, "a worker's first block")
    switch.cut_off(victim := writers()[0])
    assert len(block_keys(out)) < 36
    for node in nodes:
        (node.files / "brake").unlink()
    assert "Chunks of scores: 36 computed, 0 reused." in driver.ends()
    assert re.search(f"Remove worker .*tcp://{victim.address}", scheduler.output)
    assert len(writers()) > 1
    assert_same_run(out, undisturbed)

    switch.reconnect(victim)  # and whatever it was writing arrives late
    np.save(stream := io.BytesIO(), samples := np.load(study.flags["test"])["X"])
    open_folder(bucket).put("new.npy", stream.getvalue())
    flags = (f"--out={bucket}/labels.csv", "--method=ridge", f"--scheduler={address}")
    start(desk, distant, "crdask.jobs.predict", out, f"{bucket}/new.npy", *flags).ends()
    np.save(tmp_path / "new.npy", samples)
    crdask.predict(undisturbed, tmp_path / "new.npy", out=tmp_path / "labels.csv", method="ridge")
    assert open_folder(bucket).get("labels.csv") == (tmp_path / "labels.csv").read_bytes()
    assert_same_run(out, undisturbed)
