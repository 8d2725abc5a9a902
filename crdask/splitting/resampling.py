"""How many splits a job draws when the user does not say."""

import numpy as np

from crdask.splitting.sample_index import TRAIN, VALIDATION, SampleIndex
from crdask.splitting.splits import Split

SMALL_DATA = 3000
TINY_TRAINING_SET = 100


def default_resamples(sample_index: SampleIndex, first: Split) -> int:
    """Return the number of random splits of `sample_index` to draw, given the `first` of them.

    Where few training samples are drawn from many, the draw moves the accuracy more than the test
    samples do, and only several draws show by how much.
    """
    n_train = len(first.rows("train"))
    n_test = len(first.rows("test"))
    training_file_roles = first.roles[: sample_index.counts["train"]]
    is_drawn = not np.isin(training_file_roles, (TRAIN, VALIDATION)).all()
    if is_drawn and n_train <= TINY_TRAINING_SET and n_test >= 5 * n_train:
        return 10
    if is_drawn and n_train <= SMALL_DATA and n_train < 2 * n_test:
        return 5
    if len(sample_index.labels) <= SMALL_DATA and not sample_index.counts["test"]:
        return 5
    return 1
