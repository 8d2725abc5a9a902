"""Tasks have one BLAS thread, and whoever lent the threads gets back the limits that they had."""

import ctypes
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from dask.task_spec import DataNode, List, Task, TaskRef
from distributed import Client
from processes import PATIENCE, Cluster, wait_until
from runs import Brake
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from crdask.parallel.blas import one_blas_thread
from crdask.parallel.cluster import open_cluster
from crdask.parallel.engine import Wave
from crdask.parallel.local import LocalEngine

MKL = sorted(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))
THREE = {"MKL_NUM_THREADS": 3, "MKL_DYNAMIC": "false", "OMP_NUM_THREADS": 3}

# As the calling thread finds them. A lambda travels to workers, which cannot import this file.
limits = lambda *_: {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}  # noqa: E731


def results(engine, graph):
    found = []
    engine.run([Wave(graph, [key for key in graph if key.startswith("wanted")])], found.append)
    return found


@pytest.fixture
def three_threads():
    with threadpool_limits(3):
        yield


@pytest.fixture
def lent(processes):
    """Someone else's cluster, whose one worker runs two tasks at once with three BLAS threads."""

    def allow_three():
        threadpool_limits(3)

    cluster = Cluster(processes)
    cluster.add_worker("--nthreads=2", **THREE, **Brake(processes.folder).environment)
    with Client(cluster.address, set_as_default=False) as client:
        client.run(allow_three)
        yield client


def owners_limits(client):
    return set().union(*client.gather(client.map(limits, range(8), pure=False)))


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("engine", [LocalEngine(2), LocalEngine(1, synchronous=True)])
def test_local_tasks_have_one_thread_and_give_the_rest_back(engine):
    assert engine.map(limits, range(4)) == [{1}] * 4
    with pytest.raises(ZeroDivisionError):
        engine.map(lambda n: 1 / n, [0])
    assert limits() == {3}


@pytest.mark.usefixtures("three_threads")
def test_the_limit_lasts_until_the_last_of_two_tasks_ends():
    entered, first_left = threading.Event(), threading.Event()

    def second():
        with one_blas_thread():
            entered.set()
            first_left.wait(PATIENCE)
            return limits()

    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            seen = pool.submit(second)
            entered.wait(PATIENCE)
        first_left.set()
        assert seen.result() == {1}
    assert limits() == {3}


def test_a_limit_that_each_thread_has_for_itself_is_set_in_the_task():
    import sklearn.cluster  # noqa: F401  (loads OpenMP)

    openmp = ThreadpoolController().select(user_api="openmp").lib_controllers[0]

    def around_a_task():
        openmp.set_num_threads(3)
        with one_blas_thread():
            inside = openmp.num_threads
        return inside, openmp.num_threads

    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(around_a_task).result() == (1, 3)


def test_tasks_do_not_search_for_the_libraries_again(monkeypatch):
    engine = LocalEngine(2)
    engine.map(abs, range(2))
    monkeypatch.delattr("threadpoolctl.ThreadpoolController")
    assert engine.map(abs, range(-2, 0)) == [2, 1]


def test_results_do_not_depend_on_the_callers_threads():
    row = np.random.default_rng(0).normal(size=1_000_000)
    sums = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads):
            sums += LocalEngine(2).map(lambda x: x @ x[::-1].copy(), [row])
    assert sums[0] == sums[1]


def test_a_borrowed_worker_is_limited_only_while_our_tasks_run(lent):
    graph = {
        "data": DataNode("data", 0),
        "wanted-tuple": (limits, "data"),
        "wanted-task": Task("wanted-task", limits, List(TaskRef("data"))),
        "wanted-nested": Task("wanted-nested", set, Task("inner", limits, TaskRef("data"))),
    }
    with open_cluster(lent, 1, PATIENCE) as engine:
        assert owners_limits(lent) == {3}
        assert results(engine, graph) == [{1}] * 3
        assert engine.map(limits, range(40)) == [{1}] * 40
        with pytest.raises(ZeroDivisionError):
            engine.map(lambda n: 1 / n, [0])
    assert owners_limits(lent) == {3}


@pytest.mark.slow
def test_a_killed_driver_leaves_no_limit_behind(lent, study, processes, tmp_path):
    arguments = study.arguments(tmp_path / "run", scheduler=lent.scheduler.address)
    driver = processes.job("sweep", *arguments)
    driver.reaches(Brake(tmp_path).callers, "the worker to compute")
    driver.kill()
    wait_until(lambda: owners_limits(lent) == {3}, "the worker's own limit")


@pytest.mark.slow
@pytest.mark.skipif(not MKL, reason="no MKL; pip install mkl")
def test_mkl_is_limited_in_every_thread_and_given_back(lent):
    def mkl_threads(_):
        return ctypes.CDLL(MKL[0]).MKL_Get_Max_Threads()

    def on_local_threads():
        return LocalEngine(2).map(mkl_threads, range(8)), mkl_threads(None)

    def load():
        import threadpoolctl

        mkl_threads(None)
        threadpoolctl.reset_cached_controller()  # as importing a module that uses MKL would

    lent.run(load)
    with open_cluster(lent, 1, PATIENCE) as engine:
        assert engine.map(mkl_threads, range(40)) == [1] * 40
    assert lent.gather(lent.map(mkl_threads, range(40))) == [3] * 40
    assert lent.submit(on_local_threads).result() == ([1] * 8, 3)
