"""Whether a job can keep its sparse samples sparse, and the refusal of one that is too large."""

from collections.abc import Iterator
from dataclasses import replace

from crdask.data.schema import Schema
from crdask.data.value_checks import check_dense
from crdask.pipeline.resolved import Resolved
from crdask.preprocessing.sensor import Setting
from crdask.preprocessing.sparse_embedding import check_span


def suited(schema: Schema, resolved: Resolved, n_samples: int) -> Schema:
    """The layout in which the job works on so many training samples."""
    if schema.n_used is None:
        return schema
    if need := next(_needs_of_columns(resolved, schema), None):
        check_dense(n_samples, schema.n_features, need)
        return replace(schema, n_used=None)
    if any(Setting(projection=name).in_span for name in resolved.job.projections):
        hint = "use --projection pca --dim 300, or fewer samples with --train-per-class"
        check_span(n_samples, schema.n_used, hint)
    return schema


def _needs_of_columns(resolved: Resolved, schema: Schema) -> Iterator[str]:
    """The parts of the job that only dense samples will do for."""
    job = resolved.job
    unprojected, projected = "none" in job.projections, set(job.projections) != {"none"}
    for view in resolved.views_for(schema):
        if not view.view.keeps_zeros:
            yield f"the view {view.spelling}"
    for candidate in (each.candidate for each in resolved.named):
        if unprojected and candidate.method.needs_columns:
            yield f"without a --dim, {candidate.spelling}"
        if projected and candidate.method.needs_full:
            yield candidate.spelling
    if unprojected and any([*job.noise, *job.bits]):
        yield "without a --dim, --noise or --bits"
