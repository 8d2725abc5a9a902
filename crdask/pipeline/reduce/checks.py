"""Refusing the reducer's options that name something which the run does not have."""

from collections.abc import Sequence

from crdask.combine.registry import combiners_for, parse_combiners
from crdask.config.options import ReduceOptions
from crdask.errors import InputError, unknown
from crdask.outputs.method_names import Pairs, check_names, tuned
from crdask.pipeline.reduce.validation import CompletedSplit
from crdask.pipeline.reduce.writers.positive_class import named_positive
from crdask.store.run.plan import Plan
from crdask.store.run.store import Identity


def check_combiners(plan: Plan, spellings: Sequence[str]) -> None:
    """Refuse any combiner among `spellings` that has no candidates to weigh in `plan`."""
    for spelling, combiner in parse_combiners(spellings).items():
        if any(combiner.chooses_from(setting.members) for setting in plan.setting_plans):
            continue
        views = {member.view for setting in plan.setting_plans for member in setting.candidates}
        if combiner.view is not None and combiner.view not in views:
            needs = f"--view {combiner.view}"
        elif combiner.name == "croc":
            needs = "a subspace and a collaborative one"
        else:
            needs = "that family"
        raise InputError(f"combiner {spelling} has no candidates to weigh; it needs {needs}")


def check_positive(identity: Identity, name: str | None) -> None:
    """Refuse a `--positive` whose `name` is none of the classes in `identity`."""
    if name is not None:
        named_positive(identity, name)


def check_named(plan: Plan, options: ReduceOptions, given: Pairs) -> None:
    """Refuse a `--name` for anything that will be neither a method of the run nor a table's row.

    Parameters
    ----------
    plan, options
        What gives the run's candidates, and what gives its combiners.
    given
        Pairs of a spelling and the user's name for it.
    """
    members = dict.fromkeys(member for setting in plan.setting_plans for member in setting.members)
    spellings = [member.spelling for member in members]
    for setting in plan.setting_plans:
        spellings += combiners_for(setting.members, options.combiner, setting.n_realizations)
    families = [member.name for member in members]
    spellings += [tuned(family) for family in families if families.count(family) > 1]
    check_names(given, spellings)


def check_compared(settings: list[list[CompletedSplit]], pair: Sequence[str]) -> None:
    """Refuse a `--compare` unless one of `settings` has both methods of the `pair`."""
    methods = dict.fromkeys(method for splits in settings for method in splits[0].methods)
    for name in pair:
        if name not in methods:
            raise unknown("method", name, methods)
    if pair and not any(set(pair) <= set(splits[0].methods) for splits in settings):
        raise InputError(f"no setting has both {pair[0]} and {pair[1]}")
