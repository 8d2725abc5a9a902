"""Every combiner by name, from the simplest to the most flexible."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from crdask.combine.base import Combiner, Member, Tuned
from crdask.combine.boosting import AdaBoost, CRBoost, CRBoostT
from crdask.combine.croc import CROC
from crdask.combine.stack import Stack
from crdask.errors import unknown
from crdask.methods.spelling import expand
from crdask.validation import validated

_ALL: tuple[type[Combiner], ...] = (Tuned, CROC, AdaBoost, CRBoost, CRBoostT, Stack)
COMBINERS = {combiner.name: combiner for combiner in _ALL}
# With several realizations, these also run by default with `weights=pooled`.
_POOLED = ("croc", "crboost", "crboost-t", "stack")


def parse_combiners(texts: Iterable[str]) -> dict[str, Combiner]:
    """Return the combiners that `texts` name, by spelling. `stack@hog` keeps to one view."""
    combiners = {}
    for text in texts:
        method, at, view = text.partition("@")
        for spec in expand(method):
            if spec.name not in COMBINERS:
                raise unknown("combiner", spec.name, COMBINERS)
            options = dict(spec.options)
            if at:
                options["view"] = view
            spelling = f"{spec}{at}{view}"
            combiners[spelling] = validated(COMBINERS[spec.name], options, f"combiner {spelling}: ")
    return combiners


def combiners_for(
    members: Sequence[Member], requested: Sequence[str], n_realizations: int
) -> dict[str, Combiner]:
    """Return the combiners to run on a pool, leaving out those that can use none of it.

    Parameters
    ----------
    members
        The pool's candidates.
    requested
        The spellings that the user gave. If there are none, every combiner runs.
    n_realizations
        The number of draws of Φ. With several, the defaults include pooled combiners.

    Returns
    -------
    dict
        The combiners by spelling: `tuned` for each family of several candidates, then the default
        combiner within each of several views, then those requested.
    """
    if not requested:
        requested = list(COMBINERS)
        if n_realizations > 1:
            requested += [f"{name}:weights=pooled" for name in _POOLED]
    main = _usable(requested, members)

    family_sizes = Counter(member.name for member in members)
    extra = [f"tuned:family={name}" for name, size in family_sizes.items() if size > 1]
    views = dict.fromkeys(member.view for member in members if member.blended)
    default = default_combiner(main)
    if len(views) > 1 and default is not None and main[default].view is None:
        extra += [f"{default}@{view}" for view in views]
    added = _usable(extra, members)
    return {spelling: added[spelling] for spelling in added if spelling not in main} | main


def default_combiner(combiners: Mapping[str, Combiner]) -> str | None:
    """Return the spelling of the stack over all views, or else of the last of the `combiners`."""
    for spelling, combiner in combiners.items():
        if isinstance(combiner, Stack) and combiner.view is None:
            return spelling
    return list(combiners)[-1] if combiners else None


def _usable(texts: Iterable[str], members: Sequence[Member]) -> dict[str, Combiner]:
    """Return the combiners that `texts` name and that can use at least one member."""
    return {
        spelling: combiner
        for spelling, combiner in parse_combiners(texts).items()
        if combiner.chooses_from(members)
    }
