"""Every scheduler gives the same run. The study includes a candidate that workers cannot import."""

import ipaddress
import re
import shutil
import subprocess
import urllib.request

import psutil
import pytest
from distributed import Client
from processes import Cluster, Processes, wait_until
from runs import OWN, Brake, assert_same_run

import crdask
from crdask.report import drawing
from crdask.report.renderers import RENDERERS


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        started = Cluster(processes)
        started.add_worker()
        started.add_worker("--nthreads=2")
        yield started


@pytest.mark.parametrize("workers", [1, 3])
def test_threads_give_the_same_run(study, undisturbed, tmp_path, workers):
    assert_same_run(study.sweep(tmp_path, workers=workers).path, undisturbed)


@pytest.mark.parametrize("way", ["address", "file"])
def test_a_dask_scheduler_gives_the_same_run(study, undisturbed, tmp_path, cluster, way):
    assert_same_run(study.sweep(tmp_path, scheduler=getattr(cluster, way)).path, undisturbed)


def test_a_client_serves_every_job_and_is_left_open_and_clean(study, cluster, tmp_path):
    folds, data = study.but(validation_per_class=None, realizations=2), study.flags["test"]
    here, there = folds.sweep(tmp_path / "here").path, tmp_path / "there"
    crdask.predict(here, data, out=tmp_path / "here.csv", method=OWN, trust=OWN)
    with Client(cluster.address, set_as_default=False) as client:
        folds.sweep(there, scheduler=client)
        crdask.reduce(there, scheduler=client)
        assert crdask.status(there, scheduler=client)["complete"]
        out = tmp_path / "there.csv"
        crdask.predict(there, data, out=out, method=OWN, trust=OWN, scheduler=client)
        tasks = lambda dask_scheduler: len(dask_scheduler.tasks)  # noqa: E731
        wait_until(lambda: client.run_on_scheduler(tasks) == 0, "every task to be released")
    assert_same_run(there, here)
    assert out.read_bytes() == (tmp_path / "here.csv").read_bytes()


@pytest.mark.slow
def test_workers_draw_the_drivers_figures_unless_they_lack_its_renderer(
    study, cluster, tmp_path, monkeypatch
):
    def figures(name, **flags):
        study.sweep(tmp_path / name, report=True, **flags)
        return {path.name: path.read_bytes() for path in (tmp_path / name / "figures").iterdir()}

    expected = figures("here")
    drawn_here, draw = [], drawing._draw
    monkeypatch.setattr(drawing, "_draw", lambda *given: drawn_here.append(1) or draw(*given))
    assert figures("there", scheduler=cluster.address) == expected != {}
    assert not drawn_here
    monkeypatch.setitem(RENDERERS, "own", RENDERERS["table"])
    assert figures("own", scheduler=cluster.address) == expected
    assert drawn_here


def test_a_workers_complaint_about_the_data_is_not_blamed_on_the_cluster(finished, cluster):
    with pytest.raises(crdask.InputError, match="sample 1, feature 1 is NaN"):
        crdask.predict(
            finished,
            [[float("nan")] + [0.5] * 11],
            out=finished / "labels.csv",
            method="ridge",
            scheduler=cluster.address,
        )


def test_a_misspelled_scheduler_is_refused(study, tmp_path):
    with pytest.raises(crdask.InputError, match="did you mean 'threads'"):
        study.sweep(tmp_path, scheduler="thread")


@pytest.mark.slow
def test_local_processes_give_the_same_run_and_listen_on_loopback_only(
    study, undisturbed, processes, tmp_path
):
    brake, out = Brake(tmp_path), tmp_path / "run"
    arguments = study.arguments(out, scheduler="processes", workers=2)
    driver = processes.job("sweep", *arguments, **brake.environment, BRAKE_SECONDS=0.5)
    driver.reaches(lambda: len(set(brake.callers())) == 2, "both workers to compute")
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    listening = [
        (member.pid, ipaddress.ip_address(port.laddr.ip))
        for member in family
        for port in member.net_connections()
        if port.status == psutil.CONN_LISTEN
    ]
    assert {pid for pid, _ in listening} == {driver.pid, *brake.callers()}
    assert all(address.is_loopback for _, address in listening), listening
    (link,) = re.findall(r"Dashboard: (http://127\.0\.0\.1:\d+)/", driver.output)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{link}/health"
    ) as page:
        assert page.read() == b"ok"
    brake.release()
    driver.ends()
    assert_same_run(out, undisturbed)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_tls_comes_from_dasks_own_configuration(study, undisturbed, processes, tmp_path):
    import dask.config

    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = [f"--tls-ca-file={certificate}", f"--tls-cert={certificate}", f"--tls-key={key}"]
    cluster = Cluster(processes, "--protocol=tls", *files)
    cluster.add_worker("--protocol=tls", *files)
    assert cluster.address.startswith("tls://")
    with pytest.raises(crdask.InputError, match="TLS"):
        study.sweep(tmp_path / "run", scheduler=cluster.address)
    settings = {"ca-file": certificate, "client.cert": certificate, "client.key": key}
    with dask.config.set({f"distributed.comm.tls.{k}": str(v) for k, v in settings.items()}):
        study.sweep(tmp_path / "run", scheduler=cluster.file)
    assert_same_run(tmp_path / "run", undisturbed)


@pytest.mark.slow
def test_workers_that_join_late_take_over_from_those_that_leave(
    study, undisturbed, processes, tmp_path
):
    cluster, brake, out = Cluster(processes), Brake(tmp_path), tmp_path / "run"
    driver = processes.job("sweep", *study.arguments(out, scheduler=cluster.file))
    driver.says("has no workers; waiting")
    first = cluster.add_worker(**brake.environment, BRAKE_SECONDS=1)
    driver.reaches(brake.callers, "the first worker to compute")
    second = cluster.add_worker(**brake.environment, BRAKE_SECONDS=1)
    driver.reaches(lambda: second.pid in brake.callers(), "the second worker to compute")
    psutil.Process(first.pid).terminate()
    second.kill()
    driver.reaches(lambda: driver.output.count("has no workers") == 2, "a second wait")
    cluster.add_worker()
    driver.ends()
    assert_same_run(out, undisturbed)
