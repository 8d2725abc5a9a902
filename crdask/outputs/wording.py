"""A summary's settings and headlines in words, for the terminal and the report alike."""

import math
from collections.abc import Iterator
from typing import Any

MISSING = "–"
# For each holdout: what is tested, and what the figure is good for.
HOLDOUTS = {
    "pixels": ("on pixels scattered among the training pixels", "filling in this scene"),
    "blocks": ("on regions apart from the training pixels", "new ground"),
}
MOST_NAMED_CLASSES = 5
DIAGNOSTICS = {
    "auc": "AUC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "negative_predictive_value": "negative predictive value",
}


def percent(share: float | None, digits: int = 2) -> str:
    return MISSING if share is None or math.isnan(share) else f"{100 * share:.{digits}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def diagnostic(name: str, value: float | None) -> str:
    """An area as a fraction, and any other of the DIAGNOSTICS in percent."""
    if value is None or math.isnan(value):
        return MISSING
    return f"{value:.4f}" if name == "auc" else f"{value:.1%}"


def setting_in_words(setting: dict[str, Any]) -> str:
    projection, dim = setting["projection"], setting["dim"]
    features = f"all {dim:,} features" if projection == "none" else f"{projection} {dim}"
    return ", ".join(filter(None, [features, condition_in_words(setting)]))


def distinctions(settings: list[dict[str, Any]]) -> list[str]:
    """Each setting in words, without those that all of them share."""
    parts = [setting_in_words(setting).split(", ") for setting in settings]
    shared = set.intersection(*map(set, parts))
    return [", ".join([w for w in words if w not in shared] or words[:1]) for words in parts]


def condition_in_words(setting: dict[str, Any]) -> str:
    size, words = setting["train_size"], []
    if size != "all":
        words.append(
            f"{size:.0%} of each class" if isinstance(size, float) else f"{size} per class"
        )
    words += [f"noise {setting['noise']}"] * (setting["noise"] != "0")
    words += [f"{setting['bits']} bits"] * bool(setting["bits"])
    words += [f"holdout {setting['holdout']}"] if "holdout" in setting else []
    return ", ".join(words)


def reason_in_words(headline: dict[str, Any]) -> str:
    """Why a headline's method was chosen, as a sentence."""
    method, default = headline["method"], headline["default"]
    if headline["reason"] == "rule":
        return f"Nothing could be validated, so a fixed rule takes {method}, with equal weights."
    if headline["reason"] == "default":
        return f"Validation chose {method}, the default: no method beat it beyond noise."
    return f"Validation chose {method}{f', clearly ahead of {default}' * (method != default)}."


def interval_in_words(headline: dict[str, Any]) -> str:
    """Return a headline's interval, with whatever it holds fixed."""
    low, high = map(percent, headline["interval"])
    fixed = f", for this one {headline['interval_for']}" if headline["interval_for"] else ""
    return f"95% interval {low} to {high}{fixed}"


def scope_in_words(headline: dict[str, Any]) -> str:
    """Return which samples a headline's figure is of, if that needs saying, as a phrase."""
    phrases = []
    if (shared := headline["not_new"]) and shared["count"] < shared["of"]:
        count = shared["of"] - shared["count"]
        phrases.append(f"on the {counted(count, 'test sample')} new to the model")
    elif holdout := headline["setting"].get("holdout"):
        phrases.append(HOLDOUTS[holdout][0])
    if untested := headline["untested_classes"]:
        phrases.append(f"leaving out {counted(len(untested), 'class')}")
    return ", ".join(phrases)


def left_out_in_words(headline: dict[str, Any]) -> Iterator[str]:
    """Yield a sentence for the test samples, and one for the classes, that a headline omits."""
    if shared := headline["not_new"]:
        if shared["count"] < shared["of"]:
            others = counted(shared["count"], "test sample")
            yield (
                f"With the {others} whose subject or copy the model learned from, it is "
                f"{percent(shared['test_on_all'])}% on all {shared['of']:,}."
            )
        else:
            yield (
                "The model learned from the subject or a copy of every test sample, so this figure "
                "does not hold for new samples."
            )
    if untested := headline["untested_classes"]:
        names = ", ".join(map(repr, untested[:MOST_NAMED_CLASSES]))
        if len(untested) > MOST_NAMED_CLASSES:
            names += f" and {len(untested) - MOST_NAMED_CLASSES:,} more"
        yield f"Never tested, so the accuracy on them is unknown: {names}."


def holdouts_of(summary: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the chosen headline, and then any that differs from it only in its holdout."""
    chosen = summary["chosen"]
    anywhere = chosen["condition"] | {"holdout": None}
    others = [
        each
        for each in summary["headlines"]
        if each["condition"] != chosen["condition"]
        and each["condition"] | {"holdout": None} == anywhere
    ]
    return [chosen, *others]


def holdout_use_in_words(headline: dict[str, Any]) -> str:
    """Return what a scene's figure is good for, as a sentence; for other data, nothing."""
    holdout = headline["setting"].get("holdout")
    return f"This is the figure for {HOLDOUTS[holdout][1]}." if holdout else ""


def majority_in_words(summary: dict[str, Any]) -> str:
    """The figure to beat, in the run's own metric."""
    plain = f"accuracy {percent(summary['majority_accuracy'])}%"
    figures = (
        f"{plain}, balanced {percent(summary['majority_balanced_accuracy'])}%."
        if summary["metric"] == "balanced"
        else f"{plain}. See --metric balanced."
    )
    return f"Classes are uneven: naming the majority class has {figures}"


def scene_figures(headline: dict[str, Any]) -> str:
    """The three figures that remote sensing reports."""
    kappa = "none" if headline["kappa"] is None else f"{headline['kappa']:.4f}"
    return (
        f"Overall accuracy {headline['accuracy']:.2%}, average accuracy "
        f"{headline['balanced_accuracy']:.2%}, kappa {kappa}."
    )
