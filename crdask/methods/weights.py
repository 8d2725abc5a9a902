"""Weights on channels (Ω) and on training samples (Γ and Λ), after Timofte and Van Gool."""

import hashlib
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
    """A user's own weights: a matrix, or the vector on its diagonal. Known by its content."""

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
        self.name, self.values = name, values
        self.digest = hashlib.sha256(repr(values.shape).encode() + values.tobytes()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Given) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)


ChannelWeights = Literal["variance", "within", "covariance", "between", "forest"] | Given
SampleWeights = Literal["confidence"] | Given


@dataclass(frozen=True, eq=False)
class Whitening(QueryTransform):
    """Multiplies by Ω^(-1/2), so that plain squared lengths are those under Ω⁻¹."""

    factor: Floats
    lens: QueryTransform = field(default_factory=QueryTransform)

    def of(self, rows: Floats) -> Floats:
        return rows * self.factor if self.factor.ndim == 1 else rows @ self.factor

    def apply(self, queries: Queries) -> Queries:
        return Queries.of(self.of(self.lens(queries).features))


def whitened(dictionary: Dictionary, omega: ChannelWeights) -> Dictionary:
    def build() -> Dictionary:
        if isinstance(omega, str) and omega in IMPORTANCES:
            return by_relevance(dictionary, IMPORTANCES[omega])
        given = omega.values if isinstance(omega, Given) else learned_omega(dictionary, omega)
        lens = Whitening(inverse_root(given), dictionary.lens)
        return replace(dictionary, atoms=lens.of(dictionary.atoms), lens=lens)

    return dictionary.shared(("omega", omega), build)


def inverse_root(omega: Floats) -> Floats:
    """A W with WWᵀ = Ω⁻¹; a vector if Ω is given as one."""
    if omega.ndim == 1 and (omega > 0).all():
        return 1 / np.sqrt(omega)
    if omega.ndim == 2 and np.allclose(omega, omega.T):
        values, vectors = np.linalg.eigh(omega)
        if values[0] > 0:
            return np.asarray(vectors / np.sqrt(values))
    raise InputError("omega must be symmetric and positive definite, as a covariance is")


def learned_omega(dictionary: Dictionary, kind: str) -> Floats:
    """Ω over its mean diagonal, plus a floor; only the diagonal unless `kind` is covariance."""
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
    """F (n_atoms, rank) with (ΨᵀΨ + eps·I)⁻¹ = (I − FFᵀ) / eps."""
    axes = dictionary.axes(eps)
    return np.asarray(dictionary.atoms @ (axes.vectors / np.sqrt(axes.values + eps)))


def confidences(dictionary: Dictionary, eps: float) -> Floats:
    """The share of each atom's leave-one-out coefficients, squared, spent on its own class.

    The code of atom i gives atom j the coefficient Hⱼᵢ / (1 − Hᵢᵢ), with H = FFᵀ. The sums over
    i are quadratic forms in Fⱼ, so no n x n matrix is needed.
    """
    factor = hat_factor(dictionary, eps)
    leverage = squared_norms(factor)
    scaled = factor / (1 - leverage)[:, None]

    def spent(part: slice) -> Floats:
        forms = np.einsum("ij,ij->i", factor[part] @ (scaled[part].T @ scaled[part]), factor[part])
        return np.asarray(forms - (leverage[part] / (1 - leverage[part])) ** 2)

    def spent_directly(part: slice) -> Floats:
        coefficients = factor[part] @ scaled[part].T
        np.fill_diagonal(coefficients, 0)
        return squared_norms(coefficients)

    def total(part: slice) -> Floats:
        # Subtracting the diagonal cancels badly when leverages near 1, as with few atoms.
        few = len(factor[part]) <= 2 * factor.shape[1]
        return spent_directly(part) if few else spent(part)

    own = np.concatenate([total(part) for part in dictionary.classes])
    everywhere = total(slice(None))
    share = np.divide(own, everywhere, out=np.ones_like(own), where=everywhere > 0)
    return np.asarray(np.clip(share, CONFIDENCE_FLOOR, 1))


def penalty_matrix(dictionary: Dictionary, tikhonov: SampleWeights | None, eps: float) -> Floats:
    """ΓᵀΓ for the dictionary's atoms; a vector when it is diagonal."""
    if tikhonov is None:
        return np.ones(len(dictionary.atoms))
    if not isinstance(tikhonov, Given):
        return dictionary.shared(("confidence", eps), lambda: 1 / confidences(dictionary, eps))
    columns = tikhonov.values[..., dictionary.rows]
    return columns**2 if columns.ndim == 1 else columns.T @ columns


def penalty_root(penalty: Floats) -> Floats:
    """A square R with RRᵀ equal to a full penalty matrix."""
    values, vectors = scipy.linalg.eigh(penalty)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def l1_costs(dictionary: Dictionary, weights: Given | None) -> Floats:
    """Each coefficient's cost in ‖Λ|s|‖₁: a column sum, as Λ has no negative entry."""
    if weights is None:
        return np.ones(len(dictionary.atoms))
    return np.asarray(np.atleast_2d(weights.values).sum(axis=0)[dictionary.rows])
