"""Every combiner by name, from the simplest to the most flexible."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from crdask.combine.base import Combiner, Member, Tuned
from crdask.combine.boosting import AdaBoost, CRBoost, CRBoostT
from crdask.combine.croc import CROC
from crdask.combine.stack import Stack
from crdask.errors import unknown
from crdask.methods.spelling import expand, validated

_ALL: tuple[type[Combiner], ...] = (Tuned, CROC, AdaBoost, CRBoost, CRBoostT, Stack)
COMBINERS = {combiner.name: combiner for combiner in _ALL}


def parse_combiners(texts: Iterable[str]) -> dict[str, Combiner]:
    """The combiners that the spellings name, by spelling. `stack@hog` keeps to one view."""
    combiners = {}
    for method, at, view in (text.partition("@") for text in texts):
        for spec in expand(method):
            if spec.name not in COMBINERS:
                raise unknown("combiner", spec.name, COMBINERS)
            options = spec.options | ({"view": view} if at else {})
            spelling = f"{spec}{at}{view}"
            combiners[spelling] = validated(COMBINERS[spec.name], options, f"combiner {spelling}: ")
    return combiners


def combiners_for(
    members: Sequence[Member], asked: Sequence[str], n_realizations: int
) -> dict[str, Combiner]:
    """Those asked for, or else all, that can use these members.

    Before them come a tuned row for each family, and the default combiner within each view.
    """
    sizes = Counter(member.name for member in members)
    tuned = [f"tuned:family={name}" for name, size in sizes.items() if size > 1]
    pooled = ["croc", "crboost", "crboost-t", "stack"] if n_realizations > 1 else []
    main = _usable(asked or [*COMBINERS, *(f"{name}:weights=pooled" for name in pooled)], members)
    views, default = dict.fromkeys(m.view for m in members if m.blended), default_combiner(main)
    several = len(views) > 1 and default is not None and main[default].view is None
    added = _usable([*tuned, *(f"{default}@{view}" for view in views if several)], members)
    return {spelling: c for spelling, c in added.items() if spelling not in main} | main


def default_combiner(combiners: Mapping[str, Combiner]) -> str | None:
    """The stack over all views or, where there is none, the last combiner."""
    stacks = [name for name, c in combiners.items() if isinstance(c, Stack) and c.view is None]
    return next(iter(stacks or reversed(list(combiners))), None)


def _usable(texts: Iterable[str], members: Sequence[Member]) -> dict[str, Combiner]:
    return {name: c for name, c in parse_combiners(texts).items() if c.chooses_from(members)}
