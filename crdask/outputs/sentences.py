"""The sentences that state a run's results, in the terminal and in the report."""

from collections.abc import Iterator

from crdask.combine.uncertainty import LEVEL
from crdask.outputs.answer import HOLDOUTS
from crdask.outputs.summary import ChosenHeadline, FewestMeasurements, Headline, NotNew, RunSummary
from crdask.outputs.wording import percent, setting_in_words
from crdask.phrases import counted

MAX_NAMED_CLASSES = 5


def reason_in_words(headline: Headline) -> str:
    """Return the sentence that says why the method of `headline` was chosen."""
    method = headline["method"]
    if headline["reason"] == "rule":
        return f"Nothing could be validated, so a fixed rule takes {method}, with equal weights."
    if headline["reason"] == "default":
        return f"Validation chose {method}, the default: no method beat it beyond noise."
    if method == headline["default"]:
        return f"Validation chose {method}."
    return f"Validation chose {method}, clearly ahead of {headline['default']}."


def gain_in_words(headline: Headline, n_candidates: int, best_name: str) -> str:
    """Return the sentence that compares a chosen model with the best single candidate.

    Parameters
    ----------
    headline
        The chosen model.
    n_candidates
        The number of candidates in its setting, not counting baselines.
    best_name
        The name under which to show its `best_candidate`.
    """
    gain = headline["gain"]
    if headline["method"] == headline["best_candidate"]:
        return "It is a single candidate."
    if n_candidates == 1:
        return "There is one candidate, so there is no blend to test against it."
    if not any(gain["interval"]):
        return "It is right on the very test samples on which the best single candidate is."
    if headline["chosen_by_split"]:
        rival = "the single candidate that each split validated best"
    else:
        rival = f"the best single candidate, {best_name}"
    if gain["p_value"] >= 1 - LEVEL:
        claim = "It is not clearly different from"
    elif gain["mean"] > 0:
        claim = "It beats"
    else:
        claim = "On the test samples it loses to"
    low, high = map(_points, gain["interval"])
    p_value = "p < 0.001" if gain["p_value"] < 0.001 else f"p = {gain['p_value']:.2g}"
    return (
        f"{claim} {rival}: {_points(gain['mean'])} points "
        f"(95% interval {low} to {high}; paired test, {p_value})."
    )


def _points(difference: float) -> str:
    """Return a difference in percentage points, with its sign."""
    return f"{100 * difference:+.2f}".replace("-", "−")


def interval_in_words(headline: Headline) -> str:
    """Return a phrase for the interval of `headline`, with whatever the interval holds fixed."""
    low, high = map(percent, headline["interval"])
    phrase = f"95% interval {low} to {high}"
    if headline["interval_for"]:
        phrase += f", for this one {headline['interval_for']}"
    return phrase


def scope_in_words(headline: Headline) -> str:
    """Return a phrase for the samples that `headline` counts, or "" if that needs no saying."""
    phrases = []
    not_new = headline["not_new"]
    if not_new and not_new["count"] < not_new["of"]:
        n_new = not_new["of"] - not_new["count"]
        phrases.append(f"on the {counted(n_new, 'test sample')} new to the model")
    elif holdout := headline["setting"].get("holdout"):
        tested, _ = HOLDOUTS[holdout]
        phrases.append(tested)
    if untested := headline["untested_classes"]:
        phrases.append(f"leaving out {counted(len(untested), 'class')}")
    return ", ".join(phrases)


def caveats_in_words(headline: Headline) -> Iterator[str]:
    """Yield the sentences that say what the test figure of `headline` does and does not cover."""
    if holdout := headline["setting"].get("holdout"):
        _, use = HOLDOUTS[holdout]
        yield f"This is the figure for {use}."
    if not_new := headline["not_new"]:
        yield _not_new_in_words(not_new)
    if untested := headline["untested_classes"]:
        names = ", ".join(map(repr, untested[:MAX_NAMED_CLASSES]))
        if len(untested) > MAX_NAMED_CLASSES:
            names += f" and {len(untested) - MAX_NAMED_CLASSES:,} more"
        yield f"Never tested, so the accuracy on them is unknown: {names}."


def _not_new_in_words(not_new: NotNew) -> str:
    if not_new["count"] >= not_new["of"]:
        return (
            "The model learned from the subject or a copy of every test sample, so this figure "
            "does not hold for new samples."
        )
    share, them = ("shares", "it") if not_new["count"] == 1 else ("share", "them")
    return (
        f"{counted(not_new['count'], 'other test sample')} {share} a subject or a copy with the "
        f"training data. Including {them}, the accuracy is {percent(not_new['test_on_all'])}% on "
        f"all {not_new['of']:,}."
    )


def by_subject_in_words(chosen: ChosenHeadline) -> str:
    """Return the sentence with the accuracy by subject of a `chosen` headline that has one."""
    by_group = chosen["by_group"]
    low, high = map(percent, by_group["interval"])
    tested = counted(by_group["n"], "subject")
    if by_group["n_predictions"] > by_group["n"]:
        tested += f" in {by_group['n_predictions']:,} tests"
    return (
        f"By subject: accuracy {percent(by_group['accuracy'])}% (95% interval {low} to {high}) "
        f"on {tested}."
    )


def majority_in_words(summary: RunSummary) -> str:
    """Return the sentence that gives the majority class's figure, in the metric of `summary`."""
    sentence = (
        "Classes are uneven: naming the majority class has accuracy "
        f"{percent(summary['majority_accuracy'])}%"
    )
    if summary["metric"] == "balanced":
        return f"{sentence}, balanced {percent(summary['majority_balanced_accuracy'])}%."
    return f"{sentence}. See --metric balanced."


def scene_figures(headline: Headline) -> str:
    """Return the sentence with the three figures of `headline` that remote sensing reports."""
    kappa = "none" if headline["kappa"] is None else f"{headline['kappa']:.4f}"
    return (
        f"Overall accuracy {percent(headline['accuracy'])}%, average accuracy "
        f"{percent(headline['balanced_accuracy'])}%, kappa {kappa}."
    )


def target_in_words(summary: RunSummary) -> str:
    """Return the target accuracy of `summary`, which must have one, as in "95%"."""
    target = summary["target_accuracy"]
    assert target is not None
    return f"{100 * target:g}%"


def fewest_in_words(summary: RunSummary, fewest: FewestMeasurements) -> str:
    """Return the report's sentence for `fewest`, one of the fewest measurements in `summary`."""
    target = f"{target_in_words(summary)} on validation"
    if fewest["reached"]:
        claim = f"The fewest measurements that reach {target}"
    else:
        claim = f"No dimension reaches {target}; the nearest"
    return (
        f"{claim}: {setting_in_words(fewest['setting'])}, where {fewest['method']} tests at "
        f"{percent(fewest['test'])}%."
    )


def fewest_in_brief(summary: RunSummary, fewest: FewestMeasurements) -> str:
    """Return the terminal's line for `fewest`, one of the fewest measurements in `summary`."""
    target = target_in_words(summary)
    if fewest["reached"]:
        claim = f"Fewest measurements to reach {target}: {fewest['setting']['dim']}"
    else:
        claim = f"No dimension reaches {target}; the best"
    return (
        f"{claim} ({setting_in_words(fewest['setting'])}; {fewest['method']}, validation "
        f"{percent(fewest['validation'])}, test {percent(fewest['test'])})."
    )
