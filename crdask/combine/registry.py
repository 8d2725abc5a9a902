"""Every combiner by name, from the simplest to the most flexible."""

from collections import Counter
from collections.abc import Iterable, Sequence

from crdask.combine.base import Combiner, Member, Tuned
from crdask.combine.boosting import AdaBoost, CRBoost, CRBoostT
from crdask.combine.croc import CROC
from crdask.combine.stack import Stack
from crdask.errors import unknown
from crdask.methods.spelling import expand, validated

_ALL: tuple[type[Combiner], ...] = (Tuned, CROC, AdaBoost, CRBoost, CRBoostT, Stack)
COMBINERS = {combiner.name: combiner for combiner in _ALL}


def parse_combiners(texts: Iterable[str]) -> dict[str, Combiner]:
    """The combiners that the spellings name, by spelling."""
    combiners = {}
    for spec in (spec for text in texts for spec in expand(text)):
        if spec.name not in COMBINERS:
            raise unknown("combiner", spec.name, COMBINERS)
        combiners[str(spec)] = validated(COMBINERS[spec.name], spec.options, f"combiner {spec}: ")
    return combiners


def combiners_for(
    members: Sequence[Member], asked: Sequence[str], n_realizations: int
) -> dict[str, Combiner]:
    """Those asked for, or else all, that can use these members; and a tuned row for each family."""
    sizes = Counter(member.name for member in members)
    tuned = parse_combiners(f"tuned:family={name}" for name, size in sizes.items() if size > 1)
    pooled = ["croc", "crboost", "crboost-t", "stack"] if n_realizations > 1 else []
    every = [*COMBINERS, *(f"{name}:weights=pooled" for name in pooled)]
    combiners = tuned | parse_combiners(asked or every)
    return {spelling: c for spelling, c in combiners.items() if c.chooses_from(members)}
