"""The sentence that says what a model is, which is printed and is saved with the model."""

from collections.abc import Sequence

from crdask.combine.group_rule import GroupRule
from crdask.model.model import Model
from crdask.preprocessing.setting import Setting
from crdask.views.registry import RAW

UNCALIBRATED = "; its confidence could not be calibrated"


def describe_features(setting: Setting, realizations: Sequence[int], views: list[str]) -> str:
    """Return what a model sees of a sample, such as "80 gaussian measurements of hog".

    Parameters
    ----------
    setting
    realizations
        The Φ that the model uses.
    views
        The spellings of the views that have weight.
    """
    n_fused = len(realizations)
    features = f"{setting.dim} {setting.projection} measurements" if setting.dim else "all features"
    if n_fused > 1:
        features = f"{n_fused} Φ fused, each of {features}, {n_fused * (setting.dim or 0)} in all"
    elif setting.random:
        features += f" (realization {realizations[0]})"
    if views == [RAW.spelling]:
        return f"{features}, scale {setting.scale}"
    return f"{features} of {' + '.join(views)}"


def describe_learned(model: Model, combiner: str, is_calibrated: bool) -> str:
    """Return the description of a model that an estimator or an update has just learned.

    Parameters
    ----------
    model
    combiner
        The spelling of the one that learned its weights.
    is_calibrated
        Whether any sample could be held out to calibrate it.
    """
    description = (
        f"{combiner}, on {_features_of(model)}, learned from {model.training.n_samples:,} samples"
    )
    return description if is_calibrated else description + UNCALIBRATED


def describe_relearned(model: Model, combiner: str, n_rows: int, n_split_rows: int) -> str:
    """Return the description of a run's model that was chosen again for more rows.

    Parameters
    ----------
    model, combiner
        As for `describe_learned`.
    n_rows, n_split_rows
        The numbers of samples in the training file, and of those that the sweep trained on.
    """
    n_used = model.training.n_samples
    rows = f"all {n_rows:,}" if n_used == n_rows else f"{n_used:,} of the {n_rows:,}"
    return (
        f"{combiner}, on {_features_of(model)}, learned again from {rows} samples of the training "
        f"file, as the run's candidates and weights were chosen for {n_split_rows:,}"
    )


def _features_of(model: Model) -> str:
    views = model.pruned().views
    projections = views[0].projections
    return describe_features(
        projections[0].setting,
        [projection.realization for projection in projections],
        [view_model.view.spelling for view_model in views],
    )


def group_rule_in_words(rule: GroupRule) -> str:
    """Return the sentence that says how a `rule` adds up the samples of a group."""
    if rule.n_groups:
        basis = f"as learned from the model's own groups ({rule.n_groups:,})"
    else:
        basis = "by default, since the model has learned from no groups"
    return f"The samples of a group are taken to correlate by {rule.correlation:.2f}, {basis}."
