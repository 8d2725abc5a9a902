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

# A value is far if it is so many times the largest in training, or that far below the least.
FACTOR = 3
ENOUGH_ROWS = 10  # to judge a single column, since one of thousands may be odd by chance


def far_from_model(
    new: Array, training: Array, schema: Schema, scales: Iterable[tuple[NamedView, str]]
) -> str | None:
    """Return the evidence that new samples lie far outside a model's, or None if they do not.

    Parameters
    ----------
    new, training : (n_samples, n_features)
        The new samples and the model's. They may be sparse, or have missing values.
    schema
        Names the features.
    scales
        Each of the model's views with its scaling. Only a change that one would notice counts.
    """
    if not len(new) or len(training) < 2:
        return None
    count = example_count(training.shape[1])
    new = new[evenly_spaced(len(new), count)].astype(float)
    training = training[evenly_spaced(len(training), count)].astype(float)
    columns: Ints = np.arange(training.shape[1])
    if is_sparse(training):  # the columns that are zero in both tell nothing
        both = as_sparse(new), as_sparse(training)
        columns = np.union1d(*map(used_columns, both))
        new, training = (rows[:, columns].toarray() for rows in both)
    new = new[~np.isnan(new).all(axis=1)]
    if not len(new) or not np.isfinite(np.nansum(new**2)):
        return None
    means = column_means(training)
    new = np.where(np.isnan(new), means, new)
    training = np.where(np.isnan(training), means, training)

    is_table = kind_of(schema).has_named_features and not schema.measured
    names = _column_names(schema, columns) if is_table else None
    noticed = dict.fromkeys(_equivalent_scale(view, scale, is_table) for view, scale in scales)

    def evidence_for(rows: Floats) -> str | None:
        by_scale = (_far_outside(rows, training, scale, names) for scale in noticed)
        return next(filter(None, by_scale), None)

    evidence = evidence_for(new)
    if evidence and kind_of(schema).can_be_occluded and _has_same_span(new, training):
        # Such images may well be covered or corrupted, which is no reason to refuse them.
        negatives = training.min() + training.max() - new
        return None if evidence_for(negatives) else "its images look like negatives of those"
    return evidence


def _has_same_span(new: Floats, training: Floats) -> bool:
    """Return whether all the new values together span about the range of training."""
    low, high = training.min(), training.max()
    return bool(max(abs(new.min() - low), abs(new.max() - high)) <= (high - low) / 2)


def _column_names(schema: Schema, columns: Ints) -> list[str]:
    names = schema.feature_names
    return [names[column] if names else f"feature {column + 1}" for column in columns.tolist()]


def _equivalent_scale(view: NamedView, scale: str, is_table: bool) -> str:
    """Return the scaling of raw samples that notices the same changes as this view does.

    Views of images are blind to their units. Others may depend on any one column.
    """
    if view.spelling == RAW.spelling:
        return scale
    if isinstance(view.view, ImageView):
        return "zero-mean"
    return "standard" if is_table else "centre"


def _far_outside(
    new: Floats, training: Floats, scale: str, names: Sequence[str] | None
) -> str | None:
    """Return the evidence, if most of `new` is far outside `training` even after this `scale`.

    The columns have `names` if each is a quantity of its own. They are then judged one by one too.
    """
    scaled_new = _scale_rows(new, scale)
    scaled_training = _scale_rows(training, scale)
    gain = inverse_spreads(training) if scale == "standard" else np.ones(1)
    odd_columns = []
    if names and len(new) >= ENOUGH_ROWS:
        odd_columns = _other_magnitudes(scaled_new, scaled_training)
    is_far = (
        odd_columns
        or _other_magnitudes(_lengths(scaled_new), _lengths(scaled_training))
        or _beyond_bounds(scaled_new * gain, scaled_training * gain)
    )
    if not is_far:
        return None
    if not names:
        return f"its values run {_range_text(new)}, and those of training {_range_text(training)}"
    if odd_columns:
        worst = odd_columns[0]
    else:
        worst = int(np.median(_excess(new * gain, training * gain), axis=0).argmax())
    return (
        f"{names[worst]} runs {_range_text(new[:, worst])}, "
        f"and in training {_range_text(training[:, worst])}"
    )


def _scale_rows(rows: Floats, scale: str) -> Floats:
    """Return the rows' directions if the `scale` is blind to a sample's units, or else the rows."""
    if scale not in ("unit", "zero-mean"):
        return rows
    if scale == "zero-mean":
        rows = rows - rows.mean(axis=1, keepdims=True)
    return safe_divide(rows, _lengths(rows))


def _lengths(rows: Floats) -> Floats:
    """Return the rows' lengths, as a column."""
    return np.sqrt(squared_norms(rows))[:, None]


def _other_magnitudes(new: Floats, training: Floats) -> list[int]:
    """Return the columns, positive throughout training, whose median is of another size now."""
    low, high = training.min(axis=0), training.max(axis=0)
    medians = np.median(new, axis=0)
    is_far = (medians < low / FACTOR) | (medians > high * FACTOR)
    return [int(column) for column in np.flatnonzero(is_far & (low > 0))]


def _excess(new: Floats, training: Floats) -> Floats:
    """Return how far each new value lies outside its column's range in training."""
    return np.asarray(np.abs(new - np.clip(new, training.min(axis=0), training.max(axis=0))))


def _beyond_bounds(new: Floats, training: Floats) -> bool:
    """Return whether most new samples lie much further outside the training ranges than is usual.

    Few samples span narrow ranges. So what is usual is how far half of the training samples lie
    outside the ranges of the other half.
    """
    distances = np.sqrt(squared_norms(_excess(new, training)))
    usual_distances = np.sqrt(squared_norms(_excess(training[1::2], training[::2])))
    spread = np.sqrt(training.var(axis=0).sum())
    return bool(np.median(distances) > spread / 2 + 2 * np.quantile(usual_distances, 0.9))


def _range_text(values: Floats) -> str:
    return f"from {values.min():.4g} to {values.max():.4g}"
