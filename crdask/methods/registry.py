"""The built-in methods by name, and the functions that turn a spelling into a candidate."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from crdask.arrays import Floats
from crdask.errors import InputError, unknown
from crdask.methods.base import Method, Representation
from crdask.methods.external import External
from crdask.methods.families.baselines import KNN, SVM, Logistic
from crdask.methods.families.neighbours import LocalMethod
from crdask.methods.families.nrc import NRC
from crdask.methods.families.procrc import ProCRC
from crdask.methods.families.reweighted import FGLS, NRS
from crdask.methods.families.ridge import LeastSquares, Ridge
from crdask.methods.families.robust import RRCMethod
from crdask.methods.families.sparse import (
    ElasticNet,
    GroupLassoMethod,
    LassoMethod,
    OMPMethod,
    RobustSRC,
)
from crdask.methods.families.subspace import NSC
from crdask.methods.spelling import Spec, expand
from crdask.methods.weights import Given
from crdask.plugins.loading import import_class, is_target
from crdask.plugins.sources import package_digest
from crdask.validation import validated

_BUILT_IN: tuple[type[Method], ...] = (
    NSC,
    NRS,
    LeastSquares,
    Ridge,
    LassoMethod,
    ElasticNet,
    GroupLassoMethod,
    OMPMethod,
    RobustSRC,
    RRCMethod,
    FGLS,
    NRC,
    ProCRC,
    SVM,
    KNN,
    Logistic,
)
METHODS = {method.name: method for method in _BUILT_IN}

# Options whose value, unless it is one of these words, names a matrix of the user's.
_MATRIX_OPTIONS = {
    "omega": ("variance", "within", "covariance", "between", "forest"),
    "tikhonov": ("confidence",),
    "l1_weights": (),
}

# From a name in a spelling, such as that of a file, to the user's matrix.
MatrixSource = Callable[[str], Floats]


@dataclass(frozen=True)
class Candidate:
    """A method, with the spelling that the user gave it."""

    spelling: str
    method: Method

    @property
    def identity(self) -> str:
        """The method's identity as JSON, which is equal for equivalent spellings."""
        return json.dumps(self.method.identity(), sort_keys=True)


def matrices_in(arrays: dict[str, Floats] | None) -> MatrixSource:
    """Return a source that looks matrices up in `arrays`, and refuses any other name."""

    def look_up(name: str) -> Floats:
        if not arrays or name not in arrays:
            raise InputError(f"no weights named {name!r}; pass matrices={{{name!r}: array}}")
        return arrays[name]

    return look_up


def parse_candidates(
    texts: str | Iterable[str], matrices: MatrixSource | None = None
) -> list[Candidate]:
    """Return the candidates that one or more spellings name, in order.

    `matrices` supplies the weights that the `texts` mention. Naming `module:Class` imports it.
    """
    if isinstance(texts, str):
        texts = [texts]
    specs = [spec for text in texts for spec in expand(text)]
    matrices = matrices or matrices_in(None)
    return [Candidate(str(spec), _build_method(spec, matrices)) for spec in specs]


def restored(
    spelling: str, identity: dict[str, Any], matrices: MatrixSource, trusted: Iterable[str]
) -> Candidate:
    """Return the candidate that a stored model describes.

    Parameters
    ----------
    spelling
        The spelling that the user gave the candidate.
    identity
        The stored `Method.identity`.
    matrices
        Supplies the user's weights, by their digests.
    trusted
        The users' classes that may be imported. A stored name alone never runs code.

    Raises
    ------
    InputError
        If the candidate's class is not trusted, or its code has changed since it was stored.
    """
    name = identity["name"]
    if is_target(name):
        if name not in trusted:
            raise InputError(
                f"this model runs the code {name}; if you trust it, say --trust {name}"
            )
        method = External.load(name, identity["options"])
        # Format 1 recorded the class's package alone, and nothing more can be checked of it.
        digests = (method.user_class.digest, package_digest(import_class(name)))
        if identity["revision"] not in digests:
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
    return Candidate(spelling, _build_method(Spec(name, identity["options"]), matrices))


def _build_method(spec: Spec, matrices: MatrixSource) -> Method:
    """Return the method that a spec names, with its options checked and its matrices read."""
    if is_target(spec.name):
        name, _, member = spec.name.partition(":")
        if name in METHODS:
            raise InputError(f"candidate {spec}: give {member} a value, as in {spec.name}=...")
        return External.load(spec.name, spec.options)
    if spec.name not in METHODS:
        raise unknown("candidate", spec.name, METHODS)
    method_class = METHODS[spec.name]
    options: dict[str, Any] = dict(spec.options)
    for key, words in _MATRIX_OPTIONS.items():
        if key in method_class.model_fields and key in options and options[key] not in words:
            try:
                options[key] = Given(options[key], matrices(options[key]))
            except InputError as error:
                accepted = " or ".join([*words, "a matrix"])
                raise InputError(f"candidate {spec}: {key} is {accepted}; {error}") from None
    method = validated(method_class, options, f"candidate {spec}: ")
    if isinstance(method, Representation) and method.neighbours:
        return LocalMethod(method=method, n_neighbours=method.neighbours)
    return method
