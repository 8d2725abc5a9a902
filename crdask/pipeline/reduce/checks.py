"""Refusing the reducer's options that name something which the run does not have."""

from collections.abc import Sequence

from crdask.combine.registry import combiners_for, parse_combiners
from crdask.config.options import ALL_METHODS
from crdask.errors import InputError
from crdask.outputs.method_names import Pairs, method_named, tuned
from crdask.pipeline.reduce.validation import CompletedSplit
from crdask.pipeline.reduce.writers.paired_tests import rivals_among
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
            needs = "a subspace method such as nsc, and a collaborative one such as ridge"
        else:
            needs = "a --candidate of that family"
        raise InputError(f"combiner {spelling} has no candidates to weigh; it needs {needs}")


def check_positive(identity: Identity, name: str | None) -> None:
    """Refuse a `--positive` whose `name` is none of the classes in `identity`."""
    if name is not None:
        named_positive(identity, name)


def planned_methods(plan: Plan, combiners: Sequence[str]) -> list[str]:
    """Return the spellings of all that will be a method or a table's row, with these `combiners`.

    The candidates are those of `plan`.
    """
    members = dict.fromkeys(member for setting in plan.setting_plans for member in setting.members)
    spellings = [member.spelling for member in members]
    for setting in plan.setting_plans:
        spellings += combiners_for(setting.members, combiners, setting.n_realizations)
    families = [member.name for member in members]
    spellings += [tuned(family) for family in families if families.count(family) > 1]
    return list(dict.fromkeys(spellings))


def compared_spellings(pair: Sequence[str], methods: Sequence[str], names: Pairs) -> list[str]:
    """Return the methods of `--compare` by their spellings, or refuse them.

    Parameters
    ----------
    pair
        What the flag was given, if anything.
    methods, names
        The run's `planned_methods`, and the user's names for any of them.
    """
    names = list(names)
    spellings = [
        text if text == ALL_METHODS else method_named(text, methods, names, "--compare: ")
        for text in pair
    ]
    if len(set(spellings)) == 1:
        raise InputError(f"--compare takes two different methods, and both are {spellings[0]}")
    return spellings


def check_compared(settings: list[list[CompletedSplit]], pair: Sequence[str]) -> None:
    """Refuse a `--compare` unless one of `settings` has both methods of the `pair`."""
    if pair and not any(rivals_among(splits[0].methods, *pair) for splits in settings):
        second = "another method" if pair[1] == ALL_METHODS else pair[1]
        raise InputError(
            f"--compare: no setting has both {pair[0]} and {second}. methods.csv lists each "
            "setting's methods"
        )
