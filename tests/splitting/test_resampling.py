import numpy as np
import pytest

from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.resampling import default_resamples
from crdask.splitting.sample_index import SampleIndex
from crdask.splitting.splits import draw_split


@pytest.mark.parametrize(
    ("n_train_file", "n_test_file", "recipe", "expected"),
    [
        (300, 0, SplitRecipe(), 5),
        (4000, 0, SplitRecipe(), 1),
        (4000, 0, SplitRecipe(5), 10),
        (4000, 0, SplitRecipe(200), 5),
        (4000, 500, SplitRecipe(5), 10),
        (4000, 100, SplitRecipe(200), 1),
        (20, 500, SplitRecipe(), 1),
        (20, 500, SplitRecipe(validation=3), 1),
    ],
)
def test_a_small_draw_of_training_samples_is_made_several_times(
    n_train_file, n_test_file, recipe, expected
):
    rows = np.arange(n_train_file + n_test_file)
    counts = {"train": n_train_file, "validation": 0, "test": n_test_file}
    sample_index = SampleIndex(rows % 2, rows, ("a", "b"), 2, counts)
    assert default_resamples(sample_index, draw_split(sample_index, recipe, 0, 0)) == expected
