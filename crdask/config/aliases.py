"""The field's names for methods, such as SRC or `CRC (eps=0.03, hog)`, turned into spellings."""

import re
from functools import cache
from typing import get_args

from crdask.combine.registry import COMBINERS
from crdask.methods.kernels import KernelName
from crdask.methods.registry import METHODS
from crdask.methods.spelling import Spec, expand
from crdask.model.view_fitting import method_and_view

CHOSEN = "chosen"  # stands for whichever model a run chose
COMBINER_NAMES = {
    "tuned": "Best single",
    "croc": "CROC",
    "adaboost": "AdaBoost",
    "crboost": "CRBoosting",
    "crboost-t": "CRBoosting-T",
    "stack": "Stack",
    CHOSEN: "Chosen model",
}
# The options behind the prefixes W, AW and K, as the papers use them. A name stands for the first
# of these that gives a method that name.
_VARIANTS: tuple[dict[str, str], ...] = (
    {},
    {"omega": "variance", "tikhonov": "confidence"},
    {"omega": "variance", "adaptive": "10"},
    {"omega": "variance"},
    {"omega": "covariance"},
    {"kernel": "rbf"},
    {"kernel": "rbf", "tikhonov": "confidence"},
    {"kernel": "rbf", "adaptive": "10"},
    {"kernel": "rbf", "omega": "variance"},
    {"kernel": "rbf", "omega": "covariance"},
)
_WITH_REMARKS = re.compile(r"(?P<name>[\w\s-]+?)(?: family)?\s*\((?P<remarks>.+)\)", re.IGNORECASE)


def folded(name: str) -> str:
    """Return `name` in lower case and without spaces, so that it matches however it is typed."""
    return "".join(name.casefold().split())


def _alias_key(name: str) -> str:
    return folded(name).replace("-", "").replace("_", "")


@cache
def _aliases() -> dict[str, Spec]:
    """Return what each name of a built-in method or combiner stands for, by its `_alias_key`."""
    aliases = {_alias_key(name): Spec(name, {}) for name in (*METHODS, *COMBINERS, CHOSEN)}
    for name, printed in COMBINER_NAMES.items():
        aliases[_alias_key(printed)] = Spec(name, {})
    for options in _VARIANTS:
        for name, method in METHODS.items():
            if options.keys() <= method.model_fields.keys():
                aliases.setdefault(_alias_key(method.display_name(options)), Spec(name, options))
    return aliases


def plain_spelling(text: str) -> str:
    """Return the spelling of a method that `text` may name as the tables do.

    For example, `src:eps=0.1@hog` and `SRC (eps=0.1, hog)` both give `lasso:eps=0.1@hog`. A plain
    spelling, a user's class and an unknown name are returned as they are.
    """
    if match := _WITH_REMARKS.fullmatch(text.strip()):
        alias = _aliases().get(_alias_key(match["name"]))
        return _with_remarks(alias, match["remarks"]) if alias else text
    method, view = method_and_view(text)
    specs = expand(method)
    alias = _aliases().get(_alias_key(specs[0].name))
    if alias is None or (alias.name == specs[0].name and "family" not in specs[0].options):
        return text
    options = dict(alias.options)
    for key in specs[0].options:
        values = [spec.options[key] for spec in specs]
        if key == "family":
            values = [_aliases().get(_alias_key(name), Spec(name, {})).name for name in values]
        options[key] = ",".join(dict.fromkeys(values))
    return _spelt(alias.name, options, view)


def _with_remarks(alias: Spec, remarks: str) -> str:
    """Return the spelling of a name that is followed by `remarks` in brackets."""
    options = dict(alias.options)
    words = [word.strip() for word in remarks.split(",")]
    for index, word in enumerate(words):
        key, equals, value = word.partition("=")
        if word.lower() == "tuned":
            return f"tuned:family={alias.name}"
        if method_and_view(f"@{word}")[1]:  # the view comes last, and may have commas of its own
            return _spelt(alias.name, options, ",".join(words[index:]))
        if equals:
            options[key.strip()] = value.strip()
        elif alias.name in COMBINERS:
            options["weights"] = word
        else:
            options["kernel" if word in get_args(KernelName) else "omega"] = word
    return _spelt(alias.name, options, None)


def _spelt(name: str, options: dict[str, str], view: str | None) -> str:
    return f"{Spec(name, options)}@{view}" if view else str(Spec(name, options))


def candidate_spelling(text: str) -> str:
    """Return the `plain_spelling` of `text`, and raise a ValueError if it names a combiner."""
    spelling = plain_spelling(text)
    spec = expand(method_and_view(spelling)[0])[0]
    if spec.name == "tuned" and "family" in spec.options:
        raise ValueError(
            f"a tuned method is the best of several; give {spec.options['family']} with several "
            "values of an option, as in ridge:eps=0.001,0.03"
        )
    if spec.name in COMBINERS:
        raise ValueError(f"this is a combiner and no candidate; use --combiner {spelling}")
    return spelling
