"""Weights on channels (Ω) and on training samples (Γ and Λ), after Timofte and Van Gool."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import scipy

from crdask.arrays import Floats, squared_norms
from crdask.errors import InputError
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.relevance import IMPORTANCES, by_relevance

VARIANCE_FLOOR = 0.1
CONFIDENCE_FLOOR = 0.01


class Given:
    """Weights that the user gave. Two sets of weights are equal if their values are.

    Attributes
    ----------
    name
        What the spelling calls them, such as a file's name.
    values : (size, size) or (size,)
        A square matrix, or only its diagonal if it has no other entries.
    digest
        A hash of the values.
    """

    def __init__(self, name: str, values: Floats) -> None:
        values = np.array(values, dtype=float, order="C")
        if values.ndim == 2 and 1 in values.shape:
            values = values.ravel()
        if values.ndim not in (1, 2) or len(set(values.shape)) != 1:
            raise InputError(f"{name} has shape {values.shape}; give a vector or a square matrix")
        if not np.isfinite(values).all():
            raise InputError(f"{name} holds NaN or infinity")
        if values.ndim == 2 and np.count_nonzero(values) == np.count_nonzero(values.diagonal()):
            values = values.diagonal().copy()
        self.name = name
        self.values = values
        self.digest = hashlib.sha256(repr(values.shape).encode() + values.tobytes()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Given) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)


ChannelWeights = Literal["variance", "within", "covariance", "between", "forest"] | Given
SampleWeights = Literal["confidence"] | Given


def weighted_acronym(acronym: str, options: Mapping[str, str]) -> str:
    """Return `acronym` with the papers' prefix for the weights in `options`: AW, W or none."""
    if "adaptive" in options:
        return f"AW{acronym}"
    if options.keys() & {"omega", "tikhonov", "l1_weights"}:
        return f"W{acronym}"
    return acronym


@dataclass(frozen=True, eq=False)
class Whitening(QueryTransform):
    """The map that multiplies by Ω^(-1/2), so that plain squared lengths are those under Ω⁻¹.

    Attributes
    ----------
    factor : (n_features, n_features) or (n_features,)
        The `inverse_root` of Ω.
    lens
        The map that comes before this one.
    """

    factor: Floats
    lens: QueryTransform = field(default_factory=QueryTransform)

    def transform(self, rows: Floats) -> Floats:
        """Return the whitened `rows`."""
        return rows * self.factor if self.factor.ndim == 1 else rows @ self.factor

    def apply(self, queries: Queries) -> Queries:
        """Return the whitened `queries`."""
        return Queries.of(self.transform(self.lens(queries).features))


def whitened(dictionary: Dictionary, omega: ChannelWeights) -> Dictionary:
    """Return `dictionary` under the channel weights `omega`, which it learns unless given."""

    def build() -> Dictionary:
        if isinstance(omega, str) and omega in IMPORTANCES:
            return by_relevance(dictionary, IMPORTANCES[omega])
        values = omega.values if isinstance(omega, Given) else learned_omega(dictionary, omega)
        lens = Whitening(inverse_root(values), dictionary.lens)
        return replace(dictionary, atoms=lens.transform(dictionary.atoms), lens=lens)

    return dictionary.shared(("omega", omega), build)


def inverse_root(omega: Floats) -> Floats:
    """Return a W with WWᵀ = Ω⁻¹. If `omega` is only the diagonal of Ω, return that of W."""
    if omega.ndim == 1 and (omega > 0).all():
        return 1 / np.sqrt(omega)
    if omega.ndim == 2 and np.allclose(omega, omega.T):
        values, vectors = np.linalg.eigh(omega)
        if values[0] > 0:
            return np.asarray(vectors / np.sqrt(values))
    raise InputError("omega must be symmetric and positive definite, as a covariance is")


def learned_omega(dictionary: Dictionary, kind: str) -> Floats:
    """Return the scatter of `dictionary`, divided by its mean diagonal and raised by a floor.

    The `kind` `variance` gives the diagonal of the total scatter, `within` the diagonal of the
    scatter within classes, and `covariance` the whole of that.
    """
    parts = [slice(None)] if kind == "variance" else dictionary.classes
    groups = map(dictionary.centred, parts)
    if kind != "covariance":
        variances = np.sum([squared_norms(rows.T) for rows in groups], axis=0)
        return np.asarray(variances / (variances.mean() or 1) + VARIANCE_FLOOR)
    centred = np.vstack(list(groups))
    scatter = centred.T @ centred
    floor = VARIANCE_FLOOR * np.eye(len(scatter))
    return np.asarray(scatter / (scatter.diagonal().mean() or 1) + floor)


def hat_factor(dictionary: Dictionary, eps: float) -> Floats:
    """Return the (n_atoms, rank) F with (ΨᵀΨ + eps·I)⁻¹ = (I − FFᵀ)/eps, for Ψ = `dictionary`."""
    axes = dictionary.axes(eps)
    return np.asarray(dictionary.atoms @ (axes.vectors / np.sqrt(axes.values + eps)))


def confidences(dictionary: Dictionary, eps: float) -> Floats:
    """Return the share of each atom's squared coefficients that is in codes of its own class.

    Each atom of `dictionary` is coded over all the others, by ridge with this `eps`. The code of
    atom i then gives atom j the coefficient Hⱼᵢ / (1 − Hᵢᵢ), with H = FFᵀ. The sums over i are
    quadratic forms in Fⱼ, so no (n_atoms, n_atoms) matrix is needed.
    """
    factor = hat_factor(dictionary, eps)
    leverage = squared_norms(factor)
    scaled = factor / (1 - leverage)[:, None]

    def sums_of_squares(part: slice) -> Floats:
        """Return each atom's squared coefficients, summed over the codes of the others in part."""
        rows = factor[part]
        # Subtracting the diagonal cancels badly when leverages are near 1, as with few atoms.
        if len(rows) <= 2 * factor.shape[1]:
            coefficients = rows @ scaled[part].T
            np.fill_diagonal(coefficients, 0)
            return squared_norms(coefficients)
        forms = np.einsum("ij,ij->i", rows @ (scaled[part].T @ scaled[part]), rows)
        return np.asarray(forms - (leverage[part] / (1 - leverage[part])) ** 2)

    within_class = np.concatenate([sums_of_squares(part) for part in dictionary.classes])
    overall = sums_of_squares(slice(None))
    share = np.divide(within_class, overall, out=np.ones_like(within_class), where=overall > 0)
    return np.asarray(np.clip(share, CONFIDENCE_FLOOR, 1))


def penalty_matrix(dictionary: Dictionary, tikhonov: SampleWeights | None, eps: float) -> Floats:
    """Return the (n_atoms, n_atoms) matrix ΓᵀΓ, or only its diagonal if it has no other entries.

    Parameters
    ----------
    dictionary
        The atoms, whose `rows` pick their columns from a Γ that the user gave.
    tikhonov
        Γ, or `confidence` to learn it, or None for the identity.
    eps
        The ridge penalty with which confidences are learned.
    """
    if tikhonov is None:
        return np.ones(len(dictionary.atoms))
    if not isinstance(tikhonov, Given):
        return dictionary.shared(("confidence", eps), lambda: 1 / confidences(dictionary, eps))
    columns = tikhonov.values[..., dictionary.rows]
    return columns**2 if columns.ndim == 1 else columns.T @ columns


def penalty_root(penalty: Floats) -> Floats:
    """Return a square R with RRᵀ equal to the full matrix `penalty`."""
    values, vectors = scipy.linalg.eigh(penalty)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def l1_costs(dictionary: Dictionary, weights: Given | None) -> Floats:
    """Return the cost of each atom of `dictionary` in ‖Λ|s|‖₁, for Λ = `weights` or the identity.

    The cost is the sum of the atom's column, since Λ has no negative entry.
    """
    if weights is None:
        return np.ones(len(dictionary.atoms))
    return np.asarray(np.atleast_2d(weights.values).sum(axis=0)[dictionary.rows])
