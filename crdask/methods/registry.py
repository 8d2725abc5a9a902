"""Every method by name, and the way from a spelling to a candidate."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from crdask.arrays import Floats
from crdask.errors import InputError, unknown
from crdask.methods.base import Method, Representation
from crdask.methods.external import External
from crdask.methods.families.baselines import KNN, SVM, Logistic
from crdask.methods.families.neighbours import Local
from crdask.methods.families.nrc import NRC
from crdask.methods.families.procrc import ProCRC
from crdask.methods.families.reweighted import FGLS, NRS
from crdask.methods.families.ridge import LeastSquares, Ridge
from crdask.methods.families.sparse import (
    ElasticNet,
    GroupLassoMethod,
    LassoMethod,
    OMPMethod,
    RobustSRC,
)
from crdask.methods.families.subspace import NSC
from crdask.methods.spelling import Spec, expand, validated
from crdask.methods.weights import Given
from crdask.plugins.loading import import_class, is_target
from crdask.plugins.sources import package_digest

_ALL: tuple[type[Method], ...] = (
    NSC,
    NRS,
    LeastSquares,
    Ridge,
    LassoMethod,
    ElasticNet,
    GroupLassoMethod,
    OMPMethod,
    RobustSRC,
    FGLS,
    NRC,
    ProCRC,
    SVM,
    KNN,
    Logistic,
)
METHODS = {method.name: method for method in _ALL}

# Options whose value, unless it is one of these words, names a matrix of the user's.
_MATRIX_OPTIONS = {
    "omega": ("variance", "within", "covariance", "between", "forest"),
    "tikhonov": ("confidence",),
    "l1_weights": (),
}

MatrixSource = Callable[[str], Floats]


@dataclass(frozen=True)
class Candidate:
    """A method under the spelling that the user gave it."""

    spelling: str
    method: Method

    @property
    def identity(self) -> str:
        return json.dumps(self.method.identity(), sort_keys=True)


def matrices_in(arrays: dict[str, Floats] | None) -> MatrixSource:
    def find(name: str) -> Floats:
        if name not in (arrays or {}):
            raise InputError(f"no weights named {name!r}; pass matrices={{{name!r}: array}}")
        return (arrays or {})[name]

    return find


def parse_candidates(
    texts: str | Iterable[str], matrices: MatrixSource | None = None
) -> list[Candidate]:
    """The candidates that the spellings name, in order. Naming `module:Class` imports it."""
    specs = [
        spec for text in ([texts] if isinstance(texts, str) else texts) for spec in expand(text)
    ]
    return [Candidate(str(spec), _method(spec, matrices or matrices_in(None))) for spec in specs]


def restored(
    spelling: str, identity: dict[str, Any], matrices: MatrixSource, trusted: Iterable[str]
) -> Candidate:
    """The candidate of a stored identity. Code is imported only if the caller names it again."""
    name = identity["name"]
    if is_target(name):
        if name not in trusted:
            raise InputError(
                f"this model runs the code {name}; if you trust it, say --trust {name}"
            )
        method = External.load(name, identity["options"])
        # Format 1 recorded the class's package alone, and nothing more can be checked of it.
        if identity["revision"] not in (
            method.user_class.digest,
            package_digest(import_class(name)),
        ):
            raise InputError(
                f"{name}, or code that it imports, has changed since its weights were learned; "
                "run the sweep again"
            )
        return Candidate(spelling, method)
    if name in METHODS and identity["revision"] != METHODS[name].revision:
        raise InputError(
            f"the weights of {spelling} were learned with revision {identity['revision']} of "
            f"{name}, and this crdask has revision {METHODS[name].revision}; run the sweep again, "
            "or install the version of crdask that learned them"
        )
    return Candidate(spelling, _method(Spec(name, identity["options"]), matrices))


def _method(spec: Spec, matrices: MatrixSource) -> Method:
    if is_target(spec.name):
        name, _, member = spec.name.partition(":")
        if name in METHODS:
            raise InputError(f"candidate {spec}: give {member} a value, as in {spec.name}=...")
        return External.load(spec.name, spec.options)
    if spec.name not in METHODS:
        raise unknown("candidate", spec.name, METHODS)
    method = METHODS[spec.name]
    options: dict[str, Any] = dict(spec.options)
    for key, words in _MATRIX_OPTIONS.items():
        if key in method.model_fields and key in options and options[key] not in words:
            try:
                options[key] = Given(options[key], matrices(options[key]))
            except InputError as error:
                accepted = " or ".join([*words, "a matrix"])
                raise InputError(f"candidate {spec}: {key} is {accepted}; {error}") from None
    found = validated(method, options, f"candidate {spec}: ")
    if isinstance(found, Representation) and found.neighbours:
        return Local(method=found, count=found.neighbours)
    return found
