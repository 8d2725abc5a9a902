"""Figures and settings as people read them. Whole sentences are in `sentences`."""

import math
from collections.abc import Sequence

from crdask.outputs.settings import VARIABLES
from crdask.outputs.summary import SettingColumns
from crdask.phrases import counted

MISSING = "–"
# The name of each diagnostic figure in a sentence, by its key in the summary.
DIAGNOSTICS = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "negative_predictive_value": "negative predictive value",
}


def percent(share: float | None, digits: int = 2) -> str:
    """Return `share` in percent with `digits` decimals and no % sign, or a dash if unknown."""
    if share is None or math.isnan(share):
        return MISSING
    return f"{100 * share:.{digits}f}"


def diagnostic(name: str, value: float | None) -> str:
    """Return the `value` of the diagnostic `name`: the AUC as a fraction, any other in percent."""
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:.4f}" if name == "auc" else f"{value:.1%}"


def metric_in_words(metric: str) -> str:
    """Return the name of a run's `metric` in a sentence."""
    return "balanced accuracy" if metric == "balanced" else "accuracy"


def draws_in_words(n_splits: int, n_draws: int, times: str = "×") -> str:
    """Return what a mean is taken over, as in "5 splits × 10 Φ".

    Parameters
    ----------
    n_splits, n_draws
        The number of splits, and of realizations in all the splits together.
    times
        The multiplication sign.
    """
    splits = counted(n_splits, "split")
    if n_draws == n_splits:
        return splits
    return f"{splits} {times} {n_draws / n_splits:.4g} Φ"


def setting_in_words(setting: SettingColumns) -> str:
    """Return a phrase for `setting`, as in "gaussian 80, 5 per class, noise 0.1".

    The setting may lack the variable that a table runs along.
    """
    if setting["projection"] == "none":
        features = f"all {setting['dim']:,} features" if "dim" in setting else "all features"
    else:
        features = f"{setting['projection']} {setting.get('dim', 'projection')}"
    condition = condition_in_words(setting)
    return f"{features}, {condition}" if condition else features


def condition_in_words(setting: SettingColumns) -> str:
    """Return the conditions of `setting`, such as its training size, without any default ones."""
    phrases = [each.phrase(setting[key]) for key, each in VARIABLES.items() if key in setting]
    return ", ".join(filter(None, phrases))


def distinctions(settings: Sequence[SettingColumns]) -> list[str]:
    """Return a phrase for each of `settings`, without the parts that all of them share."""
    described = [setting_in_words(setting).split(", ") for setting in settings]
    shared = set.intersection(*map(set, described))
    phrases = []
    for parts in described:
        distinct = [part for part in parts if part not in shared]
        phrases.append(", ".join(distinct or parts[:1]))
    return phrases
