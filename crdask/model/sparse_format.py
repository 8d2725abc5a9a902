"""Whether sparse samples can stay sparse under a spec, and the refusal of too many of them."""

from collections.abc import Iterator
from dataclasses import replace

from crdask.data.schema import Schema
from crdask.data.value_checks import check_dense
from crdask.model.spec import ModelSpec
from crdask.preprocessing.sparse_embedding import check_span


def working_schema(schema: Schema, spec: ModelSpec, n_samples: int) -> Schema:
    """Return the schema in which the work is done: sparse, unless something needs every column.

    Parameters
    ----------
    schema
        The schema of the samples as they were read.
    spec
    n_samples
        The size of the largest training set.

    Raises
    ------
    InputError
        If `n_samples` would not fit in memory in the form that the spec needs.
    """
    if schema.n_used is None:
        return schema
    if need := next(_needs_of_columns(spec, schema), None):
        check_dense(n_samples, schema.n_features, need)
        return replace(schema, n_used=None)
    if any(setting.in_span for setting in spec.settings):
        hint = "use --projection pca --dim 300, or fewer samples with --train-per-class"
        check_span(n_samples, schema.n_used, hint)
    return schema


def _needs_of_columns(spec: ModelSpec, schema: Schema) -> Iterator[str]:
    """Yield each part of the spec that takes only dense samples, as a message names it."""
    unprojected = [setting for setting in spec.settings if setting.projection == "none"]
    has_projection = len(unprojected) < len(spec.settings)
    for view in spec.views_for(schema):
        if not view.view.keeps_zeros:
            yield f"the view {view.spelling}"
    for candidate in (named.candidate for named in spec.candidates):
        if unprojected and candidate.method.needs_columns:
            yield f"without a --dim, {candidate.spelling}"
        if has_projection and candidate.method.needs_full:
            yield candidate.spelling
    if any(setting.corrupt for setting in spec.settings):
        yield "--corrupt"
    if any(setting.noise or setting.bits for setting in unprojected):
        yield "without a --dim, --noise or --bits"
