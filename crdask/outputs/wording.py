"""Figures and settings as people read them. Whole sentences are in `answer`."""

import math
from collections.abc import Sequence

from crdask.combine.uncertainty import ALPHA
from crdask.outputs.settings import VARIABLES, swept
from crdask.outputs.summary import Headline, SettingColumns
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
# What each projection's outputs are called, if not "… measurements" after its own name.
_MEASUREMENTS = {
    "gaussian": "Gaussian measurement",
    "pixels": "randomly picked feature",
    "pca": "PCA component",
    "lda": "LDA component",
    "file": "given measurement",
}


def percent(share: float | None, digits: int = 2) -> str:
    """Return `share` in percent with `digits` decimals and no % sign, or a dash if unknown."""
    if share is None or math.isnan(share):
        return MISSING
    return f"{100 * share:.{digits}f}"


def honest_digits(interval: Sequence[float | None], n_samples: int) -> int:
    """Return how many decimals a percentage deserves, given its 95% `interval` and `n_samples`.

    The last digit is neither far finer than the interval, nor finer than a tenth of one sample.
    """
    low, high = interval
    width = 1.0 if low is None or high is None else high - low
    if width >= 0.05 or n_samples <= 100:
        return 0
    return 1 if width >= 0.005 or n_samples <= 1000 else 2


def digits_of(headline: Headline) -> int:
    """Return how many decimals the percentages of `headline`, and of tables beside it, deserve."""
    if "evaluation" not in headline:  # an earlier release did not record the number of samples
        return honest_digits(headline.get("interval", (None, None)), 1000)
    return honest_digits(headline["interval"], headline["evaluation"]["n_tested"])


def share_in_words(share: float | None, digits: int) -> str:
    """Return `share` as in "69%", with more than `digits` decimals only to avoid a false 0 or 100.

    A model that makes any mistake is never said to score 100%.
    """
    if share is None or math.isnan(share):
        return MISSING
    is_inside = 1e-9 < share < 1 - 1e-9
    while is_inside and float(percent(share, digits)) in (0, 100):
        digits += 1
    return f"{percent(share, digits)}%"


def fraction_in_words(part: int, whole: int, noun: str = "") -> str:
    """Return an exact count with its share, as in "93% (140 of 150 samples)".

    Parameters
    ----------
    part, whole
        The count, and the number out of which it is counted. They set the share's digits.
    noun
        What is counted, in the singular, if that needs saying.
    """
    share = part / whole
    width = 4 * math.sqrt(share * (1 - share) / whole)  # about that of a 95% interval
    digits = honest_digits((0, width), whole) if width else 0
    out_of = counted(whole, noun) if noun else f"{whole:,}"
    return f"{share_in_words(share, digits)} ({part:,} of {out_of})"


def range_in_words(interval: Sequence[float | None], digits: int) -> str:
    """Return the two ends of an `interval` with `digits` decimals, as in "57% to 79%"."""
    low, high = (percent(end, digits) for end in interval)
    return MISSING if MISSING in (low, high) else f"{low}% to {high}%"


def points_in_words(difference: float, digits: int) -> str:
    """Return a `difference` of two shares in percentage points, with its sign and `digits`."""
    text = f"{100 * difference:+.{digits}f}"
    return text[1:] if float(text) == 0 else text.replace("-", "−")


def difference_in_words(mean: float, interval: Sequence[float], n_samples: int) -> str:
    """Return a difference as in "+1.2 points (95% interval −0.4 to +2.8)", with honest digits.

    Parameters
    ----------
    mean, interval
        The difference of two shares, and the ends of its 95% interval.
    n_samples
        The number of samples on which it was measured.
    """
    digits = honest_digits(interval, n_samples)
    low, high = interval
    if low * high > 0 and round(100 * min(abs(low), abs(high)), digits) == 0:
        digits += 1  # an interval that excludes zero should not seem to reach it
    points = points_in_words(mean, digits)
    unit = "point" if points[1:] == "1" else "points"
    ends = " to ".join(points_in_words(end, digits) for end in interval)
    return f"{points} {unit} (95% interval {ends})"


def comparison_in_words(difference: float, p_value: float) -> str:
    """Return what a `difference` and its `p_value` show, as in "is clearly better than"."""
    if p_value >= ALPHA:
        return "is not clearly different from"
    return "is clearly better than" if difference > 0 else "is clearly worse than"


def p_value_in_words(p_value: float) -> str:
    """Return `p_value` as in "p = 0.03" or "p < 0.001"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def diagnostic(name: str, value: float | None, digits: int) -> str:
    """Return the `value` of the diagnostic `name`: the AUC as a fraction, any other in percent.

    Parameters
    ----------
    name, value
        The diagnostic's key in the summary, and its value from 0 to 1.
    digits
        The number of decimals of a percentage. The AUC has two more.
    """
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:.{digits + 2}f}" if name == "auc" else share_in_words(value, digits)


def metric_in_words(metric: str) -> str:
    """Return the name of a run's `metric` in a sentence."""
    return "balanced accuracy" if metric == "balanced" else "accuracy"


def draws_in_words(n_splits: int, n_draws: int) -> str:
    """Return what a mean is taken over, as in "5 splits × 10 random projections".

    `n_draws` is the number of realizations in all the `n_splits` splits together.
    """
    splits = counted(n_splits, "split")
    if n_draws == n_splits:
        return splits
    return f"{splits} × {n_draws / n_splits:.4g} random projections"


def measurement_noun(projection: str) -> str:
    """Return what one output of this kind of `projection` is called, as in "PCA component"."""
    return _MEASUREMENTS.get(projection, f"{projection} measurement")


def setting_in_words(setting: SettingColumns) -> str:
    """Return a phrase for `setting`, as in "80 Gaussian measurements, noise 0.1".

    The setting may lack the variable that a table runs along.
    """
    projection = setting["projection"]
    if projection == "none":
        features = f"all {setting['dim']:,} features" if "dim" in setting else "all features"
    else:
        noun = measurement_noun(projection)
        features = counted(setting["dim"], noun) if "dim" in setting else f"{noun}s"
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
    varying = [VARIABLES[key] for key in swept(settings)]
    phrases = []
    for parts in described:
        distinct = [part for part in parts if part not in shared]
        plain = [variable.plain_level for variable in varying if variable.plain_level]
        phrases.append(", ".join(distinct or plain or parts[:1]))
    return phrases
