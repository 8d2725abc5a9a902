import numpy as np
import pytest
from sklearn.decomposition import PCA

from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.views.registry import parse_views, restored_view

VALUES = np.random.RandomState(0).randint(256, size=(30, 6)).astype(np.uint8)
SOURCE = """
import numpy as np

class Own:
    def __init__(self, result="rows ** 2"):
        self.result = result

    def fit(self, *arguments):
        assert len(arguments) == 1, "it was given labels"

    def transform(self, rows):
        return eval(self.result)
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    module = f"view_{tmp_path.name}"
    (tmp_path / f"{module}.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    return f"{module}:Own"


def features(spelling, seed=0):
    view = parse_views(spelling)[0].view
    return view.fit(VALUES[:20], Schema(6), np.random.RandomState(seed))(SampleSet.bare(VALUES))


def test_a_transformer_learns_from_the_training_samples_with_its_options():
    expected = PCA(2, whiten=True).fit(VALUES[:20]).transform(VALUES)
    found = features("sklearn.decomposition:PCA:n_components=2,whiten=true")
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_random_transformer_is_seeded_by_the_run_unless_the_user_seeds_it():
    spelling = "sklearn.kernel_approximation:RBFSampler"
    assert np.array_equal(features(spelling, 1), features(spelling, 1))
    assert not np.array_equal(features(spelling, 1), features(spelling, 2))
    assert np.array_equal(*(features(f"{spelling}:random_state=3", seed) for seed in (1, 2)))


def test_sparse_output_becomes_dense():
    found = features("sklearn.preprocessing:KBinsDiscretizer:n_bins=3,strategy=uniform")
    assert found.shape == (30, 18) and (found.sum(axis=1) == 6).all()


def test_a_plain_class_gets_no_labels_and_floats_that_do_not_overflow(own):
    np.testing.assert_array_equal(features(own), VALUES.astype(int) ** 2)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("rows.ravel()", "a row of features for each"),
        ("rows * np.nan", "gave NaN"),
        ("1 / 0", "cannot transform the samples: ZeroDivisionError"),
    ],
)
def test_a_transformers_fault_is_named(own, result, message):
    with pytest.raises(InputError, match=message):
        features(f"{own}:result={result}")


def test_stored_code_runs_only_if_trusted_and_unchanged(own):
    (named,) = parse_views(f"{own}:result=rows")
    identity = named.view.identity()
    assert restored_view("own", identity, [own]).identity == named.identity
    with pytest.raises(InputError, match=f"--trust {own}"):
        restored_view("own", identity, [])
    with pytest.raises(InputError, match="has changed"):
        restored_view("own", identity | {"revision": "other"}, [own])
