"""Importing transformers takes seconds, so the tests that run a network are slow ones."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.views.registry import parse_views, restored_view

MEAN, SPREAD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
IMAGES = np.random.RandomState(0).randint(256, size=(20, 32, 32, 3)).astype(np.uint8)
IMAGES[:, 0, 0], IMAGES[:, 0, 1] = 0, 255


def saved(kind, folder, seed=0):
    """A tiny network with random weights, saved as a user's would be."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(seed)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 8, "image_size": 32, "patch_size": 8}
    if kind == "ResNet":
        sizes = {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]}
    whole = "Model" if kind == "ViTMAE" else "ForImageClassification"
    model = getattr(transformers, kind + whole)(getattr(transformers, f"{kind}Config")(**sizes))
    model.save_pretrained(folder)
    settings = {"image_mean": MEAN, "image_std": SPREAD, "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return model.base_model.eval()


def transform_of(spelling, images):
    schema = Schema(images[0].size, image_shape=images.shape[1:])
    return parse_views(spelling)[0].view.fit(images[:0], schema, None)


def encoded(spelling, images):
    return transform_of(spelling, images)(SampleSet.bare(images.reshape(len(images), -1)))


def in_new_process(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r'crdask\[encoder\].*pip install "\.\[encoder\]"'):
        parse_views("encoder")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ViT", "ResNet"])
def test_features_are_the_pooled_last_states_of_the_normalised_image(kind, tmp_path):
    model = saved(kind, tmp_path)
    pixels = np.moveaxis((IMAGES / 255 - MEAN) / SPREAD, 3, 1)
    states = model(sys.modules["torch"].tensor(pixels).float()).last_hidden_state.detach().numpy()
    if kind == "ViT":
        expected = np.hstack([states[:, 0], states[:, 1:].mean(axis=1)])
    else:
        expected = states.mean(axis=(2, 3))
    np.testing.assert_allclose(encoded(f"encoder:model={tmp_path}", IMAGES), expected, atol=1e-5)
    resized = encoded(f"encoder:model={tmp_path},side=48", IMAGES)
    assert resized.shape == expected.shape and not np.allclose(resized, expected, atol=1e-3)


@pytest.mark.slow
def test_a_grey_16_bit_image_is_encoded_as_its_8_bit_colour_copy(tmp_path):
    saved("ViT", tmp_path)
    grey, spelling = IMAGES[:, :20, :, 0], f"encoder:model={tmp_path}"
    expected = encoded(spelling, np.stack([grey] * 3, axis=3))
    np.testing.assert_allclose(encoded(spelling, grey * np.uint16(16)), expected, atol=1e-5)
    unsupported_reason = parse_views(spelling)[0].view.unsupported_reason(
        Schema(20, image_shape=(2, 2, 5))
    )
    assert "5 channels" in unsupported_reason


@pytest.mark.slow
def test_features_owe_nothing_to_the_batch_or_the_thread(tmp_path):
    saved("ViT", tmp_path)
    transform, rows = transform_of(f"encoder:model={tmp_path}", IMAGES), IMAGES.reshape(20, -1)
    with ThreadPoolExecutor(4) as threads:
        singly = np.vstack(
            list(threads.map(lambda row: transform(SampleSet.bare(row[None])), rows))
        )
    np.testing.assert_allclose(singly, transform(SampleSet.bare(rows)), atol=1e-5)


@pytest.mark.slow
def test_other_weights_are_refused_by_a_worker_and_by_a_stored_model(tmp_path):
    folder, spelling = tmp_path / "model", f"encoder:model={tmp_path / 'model'}"
    saved("ViT", folder)
    (first,) = parse_views(spelling)
    identity = json.loads(first.identity)
    assert restored_view(spelling, identity, []) == first
    task = transform_of(spelling, IMAGES), SampleSet.bare(IMAGES.reshape(20, -1))
    (tmp_path / "task").write_bytes(pickle.dumps(task))

    saved("ViT", folder, seed=1)
    assert parse_views(spelling)[0].identity != first.identity
    worker = f"import pickle; f, x = pickle.load(open({str(tmp_path / 'task')!r}, 'rb')); f(x)"
    loader = f"from crdask.views.registry import *; restored_view('', {identity}, [])"
    for code in (worker, loader):
        assert "has other weights" in in_new_process(code).stderr


@pytest.mark.slow
def test_pickled_weights_and_a_folders_own_code_are_never_run(tmp_path):
    saved("ViT", tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"cannot run .* custom code"):
        parse_views(f"encoder:model={tmp_path}")
    assert not (tmp_path / "ran").exists()
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"has no model\*\.safetensors"):
        parse_views(f"encoder:model={tmp_path}")


@pytest.mark.slow
def test_a_network_that_would_give_random_features_is_refused(tmp_path):
    saved("ViTMAE", tmp_path / "masking")
    with pytest.raises(InputError, match="different features each time"):
        parse_views(f"encoder:model={tmp_path / 'masking'}")
    saved("ViT", tmp_path / "mixed")
    shutil.copy(tmp_path / "masking/model.safetensors", tmp_path / "mixed")
    config = json.loads((tmp_path / "mixed/config.json").read_text())
    (tmp_path / "mixed/config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(InputError, match="its weights lack"):
        parse_views(f"encoder:model={tmp_path / 'mixed'}")


@pytest.mark.slow
def test_the_default_is_downloaded_once_with_notice_and_then_works_offline(tmp_path):
    pytest.importorskip("transformers")
    code = "from crdask.views.registry import *; print(parse_views('encoder')[0].identity)"
    first = in_new_process(code, HF_HUB_CACHE=str(tmp_path))
    second = in_new_process(code, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert first.stderr.startswith("Downloading the encoder facebook/dinov2-small")
    assert second.stderr == ""
    assert json.loads(first.stdout) == json.loads(second.stdout)
    absent = in_new_process(code, HF_HUB_CACHE=str(tmp_path / "empty"), HF_HUB_OFFLINE="1")
    assert "is not a folder, and cannot be downloaded" in absent.stderr


@pytest.mark.slow
def test_the_default_tells_flowers_apart_from_five_photographs_of_each(real_data):
    pytest.importorskip("transformers")
    kinds = sorted((real_data / "flowers/train").iterdir())
    paths = [path for kind in kinds for path in sorted(kind.iterdir())[:10]]
    images = np.array([Image.open(path).convert("RGB").resize((224, 224)) for path in paths])
    features = encoded("encoder", images).reshape(5, 10, -1)
    centres = features[:, :5].mean(axis=1)
    nearest = np.linalg.norm(features[:, 5:, None] - centres, axis=3).argmin(axis=2)
    assert np.mean(nearest == np.arange(5)[:, None]) >= 0.8
