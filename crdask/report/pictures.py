"""A run's own samples in its report: by name, and as pictures."""

import numpy as np
from matplotlib.axes import Axes

from crdask.arrays import safe_divide
from crdask.report.findings import Findings

MOST_PIXELS = 400  # on a side, since a PDF would hold them all


def name_of(findings: Findings, sample: int) -> str:
    """Its ID, or else its row in its file."""
    store, samples = findings.run.store, np.array([sample])
    ids, ((_, (row,)),) = store.ids(samples), store.by_file(samples)
    return f"row {row}" if ids is None or not ids[0] else str(ids[0])


def are_images(findings: Findings) -> bool:
    return bool(findings.run.plan.sample_schema.image_shape) and not findings.setting_plan.measured


def draw(
    page: Axes, findings: Findings, sample: int, left: float, top: float, side: float
) -> float:
    """In grey or RGB, within a square of so many inches. Returns its height."""
    shape = findings.run.plan.sample_schema.image_shape or ()
    pixels = np.nan_to_num(findings.run.store.take(np.array([sample]))[0].astype(float))
    pixels = pixels.reshape(*shape[:2], -1)
    pixels = pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels.mean(axis=2)
    height, width = side * np.array(shape[:2]) / max(shape[:2])
    step = -(-max(shape[:2]) // MOST_PIXELS)
    page.imshow(
        safe_divide(pixels - pixels.min(), np.ptp(pixels))[::step, ::step],
        "gray",
        vmin=0,
        vmax=1,
        extent=(left, left + width, top + height, top),
        aspect="auto",
        interpolation="none",
    )
    return float(height)
