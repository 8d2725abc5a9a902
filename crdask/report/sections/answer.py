"""The top of the page: which model, how good, and whether blending was worth it."""

from collections.abc import Iterator

from crdask.outputs.sentences import (
    HOLDOUTS,
    caveats_in_words,
    fewest_in_words,
    gain_in_words,
    interval_in_words,
    majority_in_words,
    reason_in_words,
    scene_figures,
    scope_in_words,
)
from crdask.outputs.summary import Headline, holdouts_of
from crdask.outputs.wording import counted, percent, setting_in_words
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


def _score(headline: Headline) -> Score:
    return Score(
        test=percent(headline["test"]),
        interval=interval_in_words(headline),
        scope=scope_in_words(headline),
        remarks=list(caveats_in_words(headline)),
    )


def _verdict(findings: Findings) -> str:
    chosen = findings.chosen
    if chosen["reason"] == "rule":
        return f"No sample could be held out. {reason_in_words(chosen)}"
    n_candidates = len(of_kind(findings.methods, "candidate"))
    gain = gain_in_words(chosen, n_candidates, findings.names[chosen["best_candidate"]])
    return f"{reason_in_words(chosen)} {gain}"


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
        if found["setting"] | {"dim": 0, "scale": ""} == findings.setting | {"dim": 0, "scale": ""}:
            yield fewest_in_words(summary, found)
