"""What an audit found, in the words that the terminal, its page and a run's report share."""

from collections.abc import Sequence

from crdask.phrases import counted, listing


def doubts_in_words(n_doubtful: int, expected_wrong: float) -> str:
    """Return the end of a sentence that begins "Of the 200 labels,".

    Parameters
    ----------
    n_doubtful
        How many labels are more likely wrong than right.
    expected_wrong
        The sum of all the labels' probabilities of being wrong.
    """
    found = {0: "none is", 1: "1 is"}.get(n_doubtful, f"{n_doubtful:,} are")
    if round(expected_wrong) <= n_doubtful:
        return f"{found} probably wrong."
    expected = f"{round(expected_wrong):,}"
    return (
        f"{found} probably wrong. Some of the other labels may be wrong too: the estimated total "
        f"is about {expected}."
    )


def unchecked_in_words(n_unchecked: int, classes: Sequence[str]) -> str:
    """Return a sentence on the `n_unchecked` samples of these `classes`, or "" if there is none."""
    if not n_unchecked:
        return ""
    return (
        f"{counted(n_unchecked, 'sample')} could not be checked, because holding one out would "
        f"leave its class with no sample. Check that these labels are not typing mistakes: "
        f"{listing(classes)}."
    )
