"""Whether new samples lie far outside the training samples, as data in other units does."""

from collections.abc import Iterable, Sequence

import numpy as np

from crdask.arrays import Array, Floats, Ints, evenly_spaced, safe_divide, squared_norms
from crdask.data.kinds import kind_of
from crdask.data.missing_values import column_means
from crdask.data.schema import Schema
from crdask.data.sparse import as_sparse, is_sparse, used_columns
from crdask.model.training_mode import example_count
from crdask.preprocessing.scaling import inverse_spreads
from crdask.views.images import ImageView
from crdask.views.registry import RAW, NamedView

FACTOR = 3  # so many times the largest value of training, or that far below the least, is far
ENOUGH_ROWS = 10  # to judge a single column, since one of thousands may be odd by chance


def far_from_model(
    new: Array, known: Array, schema: Schema, scales: Iterable[tuple[NamedView, str]]
) -> str | None:
    """What is seen, if any of a model's views would find `new` far outside its `known` samples.

    The samples may be sparse, or have gaps. `scales` holds each view with its scaling.
    """
    if not len(new) or len(known) < 2:
        return None
    count = example_count(known.shape[1])
    new, known = (rows[evenly_spaced(len(rows), count)].astype(float) for rows in (new, known))
    columns: Ints = np.arange(known.shape[1])
    if is_sparse(known):  # the columns that are zero in both tell nothing
        wide = as_sparse(new), as_sparse(known)
        columns = np.union1d(*map(used_columns, wide))
        new, known = (rows[:, columns].toarray() for rows in wide)
    new = new[~np.isnan(new).all(axis=1)]
    if not len(new) or not np.isfinite(np.nansum(new**2)):
        return None
    new, known = (np.where(np.isnan(rows), column_means(known), rows) for rows in (new, known))
    table = kind_of(schema).has_named_features and not schema.measured
    given = schema.feature_names
    names = [given[n] if given else f"feature {n + 1}" for n in columns.tolist()] if table else None
    noticed = dict.fromkeys(_sensitivity(view, scale, table) for view, scale in scales)
    return next(filter(None, (far_outside(new, known, each, names) for each in noticed)), None)


def _sensitivity(view: NamedView, scale: str, table: bool) -> str:
    """The scaling of raw samples that notices what this view does.

    Views of images are blind to their units. Others may depend on any one column.
    """
    if view.spelling == RAW.spelling:
        return scale
    if isinstance(view.view, ImageView):
        return "zero-mean"
    return "standard" if table else "centre"


def far_outside(new: Floats, known: Floats, scale: str, names: Sequence[str] | None) -> str | None:
    """What is seen, if most of `new` is far outside `known` in a way that the model notices.

    scale : the model's; `unit` and `zero-mean` are blind to the units of a whole sample.
    names : of the columns, where each is a quantity of its own.
    """
    if scale in ("unit", "zero-mean"):
        seen, expected = (_directions(rows, scale) for rows in (new, known))
    else:
        seen, expected = new, known
    sizes = (np.sqrt(squared_norms(rows))[:, None] for rows in (seen, expected))
    gain = inverse_spreads(known) if scale == "standard" else np.ones(1)
    odd = _other_magnitudes(seen, expected) if names and len(new) >= ENOUGH_ROWS else []
    if not (odd or _other_magnitudes(*sizes) or _beyond_bounds(seen * gain, expected * gain)):
        return None
    if not names:
        return f"its values run {_span(new)}, and those of training {_span(known)}"
    worst = odd[0] if odd else int(np.median(_excess(new * gain, known * gain), axis=0).argmax())
    return f"{names[worst]} runs {_span(new[:, worst])}, and in training {_span(known[:, worst])}"


def _directions(rows: Floats, scale: str) -> Floats:
    rows = rows - rows.mean(axis=1, keepdims=True) * (scale == "zero-mean")
    return safe_divide(rows, np.sqrt(squared_norms(rows))[:, None])


def _other_magnitudes(new: Floats, known: Floats) -> list[int]:
    """The columns, positive throughout training, whose typical value is of another size now."""
    low, high, typical = known.min(axis=0), known.max(axis=0), np.median(new, axis=0)
    far = (typical < low / FACTOR) | (typical > high * FACTOR)
    return [int(column) for column in np.flatnonzero(far & (low > 0))]


def _excess(new: Floats, known: Floats) -> Floats:
    """How far each value lies outside its column's range."""
    return np.asarray(np.abs(new - np.clip(new, known.min(axis=0), known.max(axis=0))))


def _beyond_bounds(new: Floats, known: Floats) -> bool:
    """Few samples span narrow ranges, so half of them show how far the other half strays."""
    seen, usual = (
        np.sqrt(squared_norms(_excess(*pair))) for pair in ((new, known), (known[1::2], known[::2]))
    )
    spread = np.sqrt(known.var(axis=0).sum())
    return bool(np.median(seen) > spread / 2 + 2 * np.quantile(usual, 0.9))


def _span(values: Floats) -> str:
    return f"from {values.min():.4g} to {values.max():.4g}"
