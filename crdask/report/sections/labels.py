"""The training labels: which of them seem to be wrong, and whether more of them would help."""

from crdask.outputs.audit_sentences import doubts_in_words
from crdask.outputs.settings import VARIABLES
from crdask.outputs.summary import SizeFigures, SizeGain
from crdask.outputs.wording import condition_in_words, percent
from crdask.phrases import counted
from crdask.report.document import Block, Listing, ReportTable, Section, in_points
from crdask.report.findings import Findings

SMALL_GAIN = 0.01


def doubts_section(findings: Findings) -> Section | None:
    """Return the most doubtful training labels, or None if `findings` could judge none."""
    doubts = findings.summary["doubts"]
    if doubts is None:
        return None
    verdict = doubts_in_words(doubts["doubtful"], doubts["expected_wrong"])
    blocks: list[Block] = [
        f"Of the {counted(doubts['checked'], 'label')} that validation scored, {verdict} To check "
        "every training label more closely, and to see the samples, run crdask audit on this run."
    ]
    if doubts["worst"]:
        rows = [
            [
                doubt["id"] or f"row {doubt['row']}",
                doubt["label"],
                doubt["suggested"],
                percent(min(doubt["error_probability"], 0.999), 1),
            ]
            for doubt in doubts["worst"]
        ]
        caption = "The most doubtful labels, and in percent the probability that each is wrong."
        if not doubts["worst"][0]["id"]:
            caption += " Rows count from 0."
        columns = ["Sample", "Labelled", "Looks like", "Wrong"]
        blocks.append(ReportTable("doubtful-labels", caption, columns, rows, n_text_columns=3))
    return Section("doubts", "Labels in doubt", blocks)


def more_labels_section(findings: Findings) -> Section:
    """Return the gains between the training sizes of `findings`, or how to measure them."""
    gains = findings.summary["size_gains"]
    blocks = _gains(findings, gains) if gains else _how_to_find_out(findings)
    return Section("more-labels", "Would more labels help?", blocks)


def _gains(findings: Findings, gains: list[SizeGain]) -> list[Block]:
    chosen = findings.chosen["condition"]
    of_chosen = [gain for gain in gains if gain["condition"].items() <= chosen.items()]
    caption = (
        f"Each row compares two sizes of training set. It gives the test {findings.metric} in "
        "percent with each size, and the gain in percentage points. The number of training "
        "samples is in brackets. The larger set contains the smaller one, so the gain is what the "
        "added samples bring."
    )
    if not all(gain["training_varies"] for gain in gains):
        caption += (
            " A star means that only one set of each size was tried. Other training samples could "
            "give another gain, and the interval does not allow for that. To try several sets, "
            "add --resamples 5."
        )
    columns = [
        "Smaller set",
        "Larger set",
        "Splits",
        "With the smaller",
        "With the larger",
        "Gain",
        "95% interval",
    ]
    rows = [_gain_row(gain) for gain in gains]
    has_conditions = any(gain["condition"] != gains[0]["condition"] for gain in gains)
    if has_conditions:
        columns.insert(0, "Condition")
        for row, gain in zip(rows, gains, strict=True):
            row.insert(0, condition_in_words(gain["condition"]) or "plain")
    table = ReportTable("size-gains", caption, columns, rows, 3 if has_conditions else 2)
    return [_verdict((of_chosen or gains)[-1]), table]


def _gain_row(gain: SizeGain) -> list[str]:
    interval = " to ".join(map(in_points, gain["interval"]))
    if not gain["training_varies"]:
        interval += " *"
    return [
        _size(gain["smaller"]),
        _size(gain["larger"]),
        str(gain["n_splits"]),
        percent(gain["smaller"]["test"]),
        percent(gain["larger"]["test"]),
        in_points(gain["mean"]),
        interval,
    ]


def _size(figures: SizeFigures) -> str:
    return f"{VARIABLES['train_size'].phrase(figures['train_size'])} ({figures['n_train']:,})"


def _verdict(last: SizeGain) -> str:
    """Return what the gain to the largest size suggests of a further step."""
    low, high = last["interval"]
    smaller, larger = last["smaller"]["n_train"], last["larger"]["n_train"]
    step = (
        f"Going from {smaller:,} to {larger:,} training samples changed the test score by "
        f"{in_points(last['mean'])} percentage points (95% interval {in_points(low)} to "
        f"{in_points(high)})."
    )
    next_step = f"Going on to {round(larger**2 / smaller):,} samples"
    if high < SMALL_GAIN:
        return f"Not much. {step} {next_step} is unlikely to gain as much as one point."
    if low > 0:
        return (
            f"Probably. {step} {next_step} should help again, though probably by less. "
            "The command crdask suggest picks the samples that are most worth labelling."
        )
    return (
        f"This run cannot tell. {step} To find out, compare sizes that are further apart, or test "
        "on more samples."
    )


def _how_to_find_out(findings: Findings) -> list[Block]:
    sweep = findings.summary["size_sweep"]
    if sweep is None:
        return ["This run cannot tell, and it has too few samples to compare two training sizes."]
    opening = "This run has one training size, so it cannot tell. To compare several,"
    if sweep["command"]:
        instruction = f"{opening} run this in the folder where the sweep was started:"
        return [instruction, Listing("size-sweep", sweep["command"])]
    keywords = ", ".join(f"{key}={value!r}" for key, value in sweep["options"].items())
    return [f"{opening} call crdask.sweep as before, with:", Listing("size-sweep", keywords)]
