"""Damaged images are rebuilt from their class, in Python and on the page of explanations."""

import io
import re
from base64 import b64decode
from html import unescape

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from synthetic import faces

import crdask
from crdask.errors import InputError
from crdask.inspection.reconstruction import MAX_FEATURES, Reconstructor
from crdask.jobs.predict import command
from crdask.model.training_set import TrainingSet

X, Y = faces(10)
NEW, TRUTH = faces(1, seed=1)
COVERED = NEW.copy()
COVERED[:, 10:] = 255 * (np.arange(16) // 2 % 2)


def in_colour(images):
    return (images[..., None] * [1, 0.8, 0.6]).astype(np.uint8)


def enlarged(images):
    return images.repeat(8, axis=1).repeat(8, axis=2)


def reconstructor_of(images, labels=Y):
    training = TrainingSet.of(images.reshape(len(images), -1), labels, np.arange(len(labels)), 6)
    return Reconstructor.of(training, images.shape[1:])


def error(images, truth):
    return np.sqrt(np.mean((images - truth.astype(float)) ** 2))


def parts_of(page):
    """For each sample on the page, its text and its pictures."""
    for part in page.read_text("utf-8").split("<article>")[1:]:
        found = re.findall(r'src="data:image/\w+;base64,([^"]+)"', part)
        yield part, [np.array(Image.open(io.BytesIO(b64decode(unescape(url))))) for url in found]


@pytest.mark.parametrize("form", [np.asarray, in_colour, enlarged])
def test_the_cover_is_found_and_what_it_hides_is_rebuilt(form):
    reconstructor = reconstructor_of(form(X))
    images, masks = reconstructor(form(COVERED).reshape(6, -1), TRUTH)
    edge = images.shape[1] * 10 // 16
    assert masks.shape == form(NEW).shape[:3]
    assert masks[:, edge:].mean() > 0.8
    assert masks[:, :edge].mean() < 0.15
    assert error(images[:, edge:], form(NEW)[:, edge:]) < 15  # the images' own noise is 10
    assert reconstructor.dictionary.atoms.shape[1] <= MAX_FEATURES


def test_the_picture_shows_the_class_that_was_named_even_from_one_image_of_it():
    named = np.roll(TRUTH, 1)
    images, _ = reconstructor_of(X[:6], Y[:6])(COVERED.reshape(6, -1), named)
    for image, only_one in zip(images, X[named], strict=True):
        np.testing.assert_allclose(image / image.sum(), only_one / only_one.sum(), rtol=1e-4)


def test_a_model_of_vectors_says_how_to_get_one_of_images():
    model = crdask.CollaborativeClassifier().fit(X.reshape(60, -1), Y)
    assert model.damaged_weights_ is None
    with pytest.raises(InputError, match="reshape"):
        model.reconstruct(NEW.reshape(6, -1))


def test_the_default_model_says_what_seemed_damaged_and_shows_it(tmp_path):
    model = crdask.CRBoostClassifier(views=["raw", "orientations"]).fit(in_colour(X), Y)
    assert model.damaged_weights_.sum() == pytest.approx(1)
    assert not np.allclose(model.damaged_weights_, model.weights_)
    model.save(tmp_path / "model")
    new = in_colour(np.concatenate([NEW[:2], COVERED]))
    np.savez(tmp_path / "new.npz", X=new)
    arguments = [tmp_path / "model", tmp_path / "new.npz", "--out", tmp_path / "why.csv"]
    said = CliRunner().invoke(command, [*map(str, arguments), "--explain", "--quiet"]).output
    assert "unlike the training samples: 75% (6 of 8 samples)." in said
    table = pd.read_csv(tmp_path / "why.csv")
    assert list(table["damaged"]) == list(model.explain(new)["damaged"]) == [False] * 2 + [True] * 6
    assert "the model masks no pixels" in (tmp_path / "why.html").read_text("utf-8")

    images, masks = model.reconstruct(new)
    for row, (text, pictures) in enumerate(parts_of(tmp_path / "why.html")):
        assert ("seems damaged" in text) == ("Rebuilt" in text) == (row >= 2)
        if row >= 2:
            sample, ignored, rebuilt, *_ = pictures
            np.testing.assert_array_equal(sample, new[row])
            np.testing.assert_allclose(rebuilt, images[row].clip(0, 255), atol=0.51)
            is_marked = np.ptp(ignored, axis=2) > 81  # half of the way from grey to magenta
            assert np.mean(is_marked == (masks[row] > 0.5)) > 0.99


@pytest.mark.parametrize(("method", "n_shown"), [("rrc", 6), ("robust-src", 6), ("ridge", 0)])
def test_a_run_of_a_robust_method_shows_the_images_that_have_damage(tmp_path, method, n_shown):
    flags = {"candidate": method, "resamples": 1, "combiner": "tuned", "report": False}
    run = crdask.sweep(train=(X.reshape(60, -1), Y), out=tmp_path / "run", quiet=True, **flags)
    new = np.concatenate([COVERED, NEW]).reshape(12, -1)
    result = crdask.predict(
        run.path, new, out=tmp_path / "why.csv", explain=True, image_shape="16x16", quiet=True
    )
    assert "damaged" not in result
    shown = ["Rebuilt" in text for text, _ in parts_of(tmp_path / "why.html")]
    assert shown == [row < n_shown for row in range(12)]
