"""The top of the page: which model was chosen, how good it is, and whether blending helped."""

from collections.abc import Iterator

from crdask.outputs.sentences import (
    HOLDOUTS,
    by_subject_in_words,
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
from crdask.outputs.wording import percent, setting_in_words
from crdask.phrases import counted
from crdask.report.document import Answer, Score
from crdask.report.findings import Findings, by_validation, of_kind


def answer_of(findings: Findings) -> Answer:
    """Return the top of the report, about the model that `findings` chose."""
    return Answer(
        method=findings.chosen["method"],
        setting=setting_in_words(findings.setting),
        metric=findings.metric,
        scores=[_score(headline) for headline in holdouts_of(findings.summary)],
        verdict=_verdict(findings),
        remarks=[
            *_split_remarks(findings),
            *_baseline_remarks(findings),
            *_measurement_remarks(findings),
        ],
        warnings=findings.summary["warnings"],
    )


def _score(headline: Headline) -> Score:
    return Score(
        test=percent(headline["test"]),
        interval=interval_in_words(headline),
        scope=scope_in_words(headline),
        remarks=list(caveats_in_words(headline)),
    )


def _verdict(findings: Findings) -> str:
    """Return why the method was chosen, and how it compares with the best single candidate."""
    chosen = findings.chosen
    if chosen["reason"] == "rule":
        return f"No sample could be held out. {reason_in_words(chosen)}"
    n_candidates = len(of_kind(findings.methods, "candidate"))
    gain = gain_in_words(chosen, n_candidates, findings.names[chosen["best_candidate"]])
    return f"{reason_in_words(chosen)} {gain}"


def _split_remarks(findings: Findings) -> Iterator[str]:
    """Yield paragraphs on how the samples were split, and on what that means for the score."""
    split = findings.setting_plan.split
    n_train, n_validation, n_test = (
        split.counts[role][0] for role in ("train", "validation", "test")
    )
    if not n_validation:
        validation = ""
    elif split.cross_fitted:
        validation = "; validation is by cross-fitting on the training samples"
    else:
        validation = f", with {n_validation:,} for validation"
    yield (
        f"{counted(findings.summary['n_classes'], 'class')}, {findings.draws}. A split trains on "
        f"{counted(n_train, 'sample')} and tests on {n_test:,}{validation}."
    )
    if "by_group" in findings.chosen:
        yield by_subject_in_words(findings.chosen)
    if "holdout" in findings.setting:
        tested, _ = HOLDOUTS[findings.setting["holdout"]]
        yield f"{scene_figures(findings.chosen).removesuffix('.')}, {tested}."
    if findings.chosen["chosen_by_split"]:
        yield (
            "The figure above is that of letting each split choose its own model, because one "
            "split's validation samples are another's test samples. It can therefore differ from "
            "this method's row below."
        )


def _baseline_remarks(findings: Findings) -> Iterator[str]:
    """Yield the scores to beat: the best baseline's and, for uneven classes, the majority's."""
    baselines = by_validation(of_kind(findings.methods, "baseline"))
    if not baselines.empty:
        name = findings.names[baselines.index[0]]
        test = percent(baselines["test"].iloc[0])
        yield f"The baseline that validates best, {name}, has {test}%."
    if findings.summary["uneven"]:
        yield majority_in_words(findings.summary)


def _measurement_remarks(findings: Findings) -> Iterator[str]:
    """Yield how few measurements suffice in the chosen setting. A later table has the others."""
    any_dimension = {"dim": 0, "scale": ""}
    for fewest in findings.summary["fewest_measurements"]:
        if fewest["setting"] | any_dimension == findings.setting | any_dimension:
            yield fewest_in_words(findings.summary, fewest)
