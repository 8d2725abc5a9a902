"""The paired tests of `reduce --compare`: one method against another, or against all the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from crdask.combine.uncertainty import ALPHA, holm
from crdask.config.options import ALL_METHODS
from crdask.outputs.method_names import standing_for
from crdask.outputs.settings import setting_order
from crdask.pipeline.reduce.results import Reduction, SettingResult


def rivals_among(methods: list[str], first: str, second: str) -> list[tuple[str, str]]:
    """Return the pairs of a setting's `methods` to test, which are none if it lacks either method.

    Parameters
    ----------
    methods
        The spellings of the setting's methods.
    first, second
        As for `paired_tests`.
    """
    method = standing_for(first, methods)
    rivals = methods if second == ALL_METHODS else [standing_for(second, methods)]
    return [(method, rival) for rival in rivals if method and rival and rival != method]


def paired_tests(reduction: Reduction, first: str, second: str) -> pd.DataFrame:
    """Return `comparison.csv`, with a row for each setting and each rival of one method.

    Parameters
    ----------
    reduction
        The results, after the test scores have been tallied.
    first, second
        The methods' spellings, of which the second may be ALL_METHODS. A difference is the
        first's figure minus its rival's.
    """
    settings = sorted(reduction.settings, key=lambda setting: setting_order(setting.columns))
    return pd.DataFrame([row for setting in settings for row in _tests(setting, first, second)])


def _tests(setting: SettingResult, first: str, second: str) -> Iterator[dict[str, Any]]:
    """Yield one setting's rows. Holm's correction is for the number of tests in that setting."""
    pairs = rivals_among(setting.methods, first, second)
    differences = [
        setting.difference(setting.picks(*map(setting.methods.index, pair))) for pair in pairs
    ]
    p_values = np.array([difference.p_value() for difference in differences])
    for pair, difference, p_value, p_holm in zip(
        pairs, differences, p_values, holm(p_values), strict=True
    ):
        low, high = difference.interval()
        yield {
            **setting.columns,
            "first": pair[0],
            "second": pair[1],
            "difference": difference.mean,
            "low": low,
            "high": high,
            "p_value": p_value,
            "p_holm": p_holm,
            "significant": p_holm < ALPHA,
        }
