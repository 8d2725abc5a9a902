"""A summary's settings and headlines in words, for the terminal and the report alike."""

import math
from typing import Any

MISSING = "–"
HOLDOUT_USES = {
    "pixels": "the figure for filling in this scene",
    "blocks": "the figure for new ground",
}
HOLDOUTS = {
    "pixels": "Test pixels lie among the training pixels, whose windows hold them: this is "
    f"{HOLDOUT_USES['pixels']}.",
    "blocks": "Test regions lie apart from the training regions, and no windows meet: this is "
    f"{HOLDOUT_USES['blocks']}.",
}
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
