"""The chosen device reaches every place where an encoder runs, and nothing that is stored."""

import dask.array as da
import numpy as np
import pytest

import crdask
from crdask.config.options import SchedulerOptions
from crdask.errors import InputError
from crdask.parallel.start import start_engine
from crdask.views.device import chosen_device, on_device

IMAGES = np.random.RandomState(0).randint(256, size=(16, 16, 16, 3)).astype(np.uint8)
LABELS = np.arange(16) % 2


@pytest.mark.parametrize(
    "scheduler", ["threads", pytest.param("processes", marks=pytest.mark.slow)]
)
def test_tasks_use_the_device_of_the_block_that_sent_them(scheduler):
    with start_engine(SchedulerOptions(scheduler=scheduler, workers=1)) as engine:
        with on_device("mps"):
            assert engine.map(lambda _: chosen_device(), [0, 1]) == ["mps", "mps"]
        assert engine.map(lambda _: chosen_device(), [0]) == [None]


def test_an_unknown_device_is_refused_by_an_estimator():
    with pytest.raises(InputError, match="unknown device 'gpu'"):
        crdask.CollaborativeClassifier(device="gpu").fit(IMAGES, LABELS)


@pytest.fixture
def network(tmp_path):
    """The spelling of a view whose network is tiny."""
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    config = transformers.ConvNextConfig(num_stages=1, hidden_sizes=[8], depths=[1])
    transformers.ConvNextModel(config).save_pretrained(tmp_path / "network")
    transformers.ConvNextImageProcessorPil(size=16).save_pretrained(tmp_path / "network")
    return f"encoder:model={tmp_path / 'network'}"


@pytest.fixture
def encoder(network, monkeypatch):
    """That spelling, on a machine whose default device fails at any use."""
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
    return network


@pytest.mark.slow
def test_every_command_runs_its_encoder_on_the_device_given(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = {"train": (IMAGES, LABELS), "view": encoder, "candidate": "ridge", "report": False}
    job |= {"train_per_class": 4, "test_per_class": 2, "resamples": 1, "out": "run"}
    crdask.sweep(**job, device="cpu")
    crdask.reduce("run", importance=True, device="cpu")
    assert crdask.predict("run", IMAGES, out="labels.csv", device="cpu")["samples"] == 16
    crdask.export("run", "model", device="cpu")
    added = 255 - IMAGES, LABELS + 2
    assert crdask.update("model", add=added, out="grown", device="cpu")["classes"] == 4
    assert len(crdask.load_model("grown", device="cpu").predict(IMAGES)) == 16
    for stored in [*tmp_path.glob("run/store/**/*.json"), tmp_path / "model/model.json"]:
        assert b'"device"' not in stored.read_bytes()
    with pytest.raises(Exception, match="meta"):
        crdask.predict("model", IMAGES, out="elsewhere.csv")


@pytest.mark.slow
def test_an_estimator_runs_its_encoder_on_the_device_given(encoder):
    model = crdask.CollaborativeClassifier(views=encoder, device="cpu", n_jobs=2)
    labels = model.fit(IMAGES, LABELS).predict(IMAGES)
    lazy = da.from_array(IMAGES, chunks=(8, -1, -1, -1))
    np.testing.assert_array_equal(model.predict(lazy).compute(), labels)
    assert len(model.explain(IMAGES)) == len(model.explain(lazy)) == 16
    assert list(model.add(255 - IMAGES, LABELS + 2).remove(0).classes_) == [1, 2, 3]
    with pytest.raises(Exception, match="meta"):
        model.set_params(device=None).predict(IMAGES)


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_a_sweep_on_a_gpu_stores_the_residuals_that_the_cpu_gives(network, scheduler, tmp_path):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this needs an NVIDIA GPU")
    job = {"train": (IMAGES, LABELS), "view": network, "candidate": "ridge", "report": False}
    job |= {"train_per_class": 4, "resamples": 1, "scheduler": scheduler, "workers": 2}
    on_cpu = crdask.sweep(**job, device="cpu", out=tmp_path / "cpu")
    on_gpu = crdask.sweep(**job, device="cuda", out=tmp_path / "gpu")
    np.testing.assert_allclose(on_gpu.residuals("test"), on_cpu.residuals("test"), atol=1e-3)
    crdask.export(on_gpu.path, tmp_path / "model")
    labels = {
        device: crdask.load_model(tmp_path / "model", device=device).predict(IMAGES).tolist()
        for device in ("cpu", "cuda")
    }
    assert labels["cuda"] == labels["cpu"]
