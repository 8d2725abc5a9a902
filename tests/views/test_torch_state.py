"""An encoder leaves torch as it found it, and takes turns on any device but the CPU."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from crdask.errors import InputError
from crdask.views.device import on_device

pytestmark = pytest.mark.slow

USERS_PROGRAM = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np, torch, transformers
import crdask

folder = sys.argv[1]
sizes = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
config = transformers.ViTConfig(image_size=16, patch_size=8, **sizes)
transformers.ViTForImageClassification(config).save_pretrained(folder)
transformers.ViTImageProcessorPil(size=16).save_pretrained(folder)
images = np.random.RandomState(0).randint(256, size=(12, 16, 16, 3)).astype(np.uint8)

def state():
    with ThreadPoolExecutor(1) as other:
        later = other.submit(torch.__config__.parallel_info).result()
    return [torch.__config__.parallel_info(), later, torch.get_rng_state().tolist()]

inside = set()
torch.nn.modules.module.register_module_forward_hook(lambda *_: inside.add(torch.get_num_threads()))
torch.set_num_threads(3)
before = state()
model = crdask.CollaborativeClassifier(views=f"encoder:model={folder}", n_jobs=2)
model.fit(images, np.arange(12) % 2).predict(images)
model.set_params(n_jobs=None).fit(images, np.arange(12) % 2)
print(json.dumps([before, state(), sorted(inside)]))
"""


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_a_fit_leaves_threads_and_random_state_as_they_were(torch, tmp_path):
    pytest.importorskip("transformers")
    command = [sys.executable, "-c", USERS_PROGRAM, str(tmp_path)]
    before, after, inside = json.loads(subprocess.check_output(command))
    assert "at::get_num_threads() : 3" in before[1]
    assert after == before
    assert inside == [1]


@pytest.mark.parametrize(("device", "most_at_once"), [("cpu", 3), ("cuda", 1), ("mps", 1)])
def test_calls_take_turns_on_any_device_but_the_cpu(torch, device, most_at_once):
    from crdask.views.torch_state import run_isolated

    running = []

    def work():
        running.append(None)
        time.sleep(0.2)
        count = len(running)
        running.pop()
        return count

    with ThreadPoolExecutor(3) as threads:
        assert max(threads.map(lambda _: run_isolated(work, device), range(3))) == most_at_once


def test_tf32_is_off_during_a_call_to_a_gpu_and_is_then_as_the_user_had_it(torch):
    from crdask.views.torch_state import run_isolated

    def precisions():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    before = precisions()
    assert before[0] == "tf32"
    assert run_isolated(precisions, "cuda") == ("ieee", "ieee")
    assert precisions() == before
    assert torch.backends.cudnn.allow_tf32


def test_a_device_that_is_not_there_is_refused_and_the_cpu_can_be_chosen(torch, monkeypatch):
    from crdask.views.torch_state import usable_device

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert usable_device() == "mps"
    with on_device("cpu"):
        assert usable_device() == "cpu"
    with on_device("cuda"), pytest.raises(InputError, match=r"--device cuda: .* use --device cpu"):
        usable_device()
