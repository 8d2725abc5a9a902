"""The top of the page: which model, how good, and whether blending was worth it."""

from collections.abc import Iterator
from typing import Any

from crdask.combine.uncertainty import LEVEL
from crdask.outputs.wording import (
    HOLDOUTS,
    counted,
    holdout_use_in_words,
    holdouts_of,
    interval_in_words,
    left_out_in_words,
    majority_in_words,
    percent,
    reason_in_words,
    scene_figures,
    scope_in_words,
    setting_in_words,
)
from crdask.report.document import Answer, Score
from crdask.report.findings import Findings, by_validation, of_kind


def answer_of(findings: Findings) -> Answer:
    chosen = findings.chosen
    return Answer(
        method=chosen["method"],
        setting=setting_in_words(findings.setting),
        metric=findings.metric,
        scores=[_score(each) for each in holdouts_of(findings.run.summary)],
        verdict=_verdict(findings),
        remarks=[*_evidence(findings), *_yardsticks(findings), *_measurements(findings)],
        warnings=findings.run.summary["warnings"],
    )


def _score(headline: dict[str, Any]) -> Score:
    remarks = [holdout_use_in_words(headline), *left_out_in_words(headline)]
    return Score(
        test=percent(headline["test"]),
        interval=interval_in_words(headline),
        scope=scope_in_words(headline),
        remarks=list(filter(None, remarks)),
    )


def _verdict(findings: Findings) -> str:
    chosen = findings.chosen
    if chosen["reason"] == "rule":
        return f"No sample could be held out. {reason_in_words(chosen)}"
    return f"{reason_in_words(chosen)} {_beside_one_candidate(findings)}".strip()


def _beside_one_candidate(findings: Findings) -> str:
    chosen, gain = findings.chosen, findings.chosen["gain"]
    if chosen["method"] == chosen["best_candidate"]:
        return "It is a single candidate."
    if len(of_kind(findings.methods, "candidate")) == 1:
        return "There is one candidate, so there is no blend to test against it."
    if not any(gain["interval"]):
        return "It is right on the very test samples on which the best single candidate is."
    rival = (
        "the single candidate that each split validated best"
        if chosen["chosen_by_split"]
        else f"the best single candidate, {findings.names[chosen['best_candidate']]}"
    )
    if gain["p_value"] >= 1 - LEVEL:
        claim = "It is not clearly different from"
    else:
        claim = "It beats" if gain["mean"] > 0 else "On the test samples it loses to"
    low, high = (_points(end) for end in gain["interval"])
    p_value = "p < 0.001" if gain["p_value"] < 0.001 else f"p = {gain['p_value']:.2g}"
    return (
        f"{claim} {rival}: {_points(gain['mean'])} points "
        f"(95% interval {low} to {high}; paired test, {p_value})."
    )


def _points(difference: float) -> str:
    return f"{100 * difference:+.2f}".replace("-", "−")


def _evidence(findings: Findings) -> Iterator[str]:
    split, n_classes = findings.setting_plan.split, findings.run.summary["n_classes"]
    train, validation, test = (split.counts[role][0] for role in ("train", "validation", "test"))
    held_out = (
        "; validation is by cross-fitting on the training samples"
        if split.cross_fitted
        else f", with {validation:,} for validation"
    )
    yield (
        f"{counted(n_classes, 'class')}, {findings.draws}. A split trains on "
        f"{counted(train, 'sample')} and tests on {test:,}{held_out * bool(validation)}."
    )
    if "holdout" in findings.setting:
        tested = HOLDOUTS[findings.setting["holdout"]][0]
        yield f"{scene_figures(findings.chosen).removesuffix('.')}, {tested}."
    if findings.chosen["chosen_by_split"]:
        yield (
            "The figure above is that of letting each split choose its own model, because one "
            "split's validation samples are another's test samples. It can therefore differ from "
            "this method's row below."
        )


def _yardsticks(findings: Findings) -> Iterator[str]:
    summary = findings.run.summary
    for name, row in by_validation(of_kind(findings.methods, "baseline")).head(1).iterrows():
        name = findings.names[name]
        yield f"The baseline that validates best, {name}, has {percent(row['test'])}%."
    if summary["uneven"]:
        yield majority_in_words(summary)


def _measurements(findings: Findings) -> Iterator[str]:
    """Of the chosen setting at other dimensions; the rest are in a table further down."""
    summary = findings.run.summary
    for found in summary["fewest_measurements"]:
        if found["setting"] | {"dim": 0, "scale": ""} != findings.setting | {"dim": 0, "scale": ""}:
            continue
        target = f"{100 * summary['target_accuracy']:g}% on validation"
        claim = (
            f"The fewest measurements that reach {target}"
            if found["reached"]
            else f"No dimension reaches {target}; the nearest"
        )
        yield (
            f"{claim}: {setting_in_words(found['setting'])}, where {found['method']} tests at "
            f"{percent(found['test'])}%."
        )
