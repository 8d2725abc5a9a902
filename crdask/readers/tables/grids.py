"""A table from a grid of cells whose samples may be its columns, as in gene expression."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from crdask.arrays import Ints
from crdask.readers.files import File
from crdask.readers.names import is_label, listing
from crdask.readers.request import Request
from crdask.readers.tables.numbers import is_word, looks_numeric, roughly
from crdask.readers.tables.table import Table


def oriented(
    file: File, titles: list[str] | None, cells: list[Any], lines: Ints, request: Request
) -> Table:
    """Samples are columns if a flag says so, or the first column has training's column names."""
    options, top = request.options, titles or [""] * len(cells)
    wanted = set(request.layout.column_names or ()) if request.layout else set()
    is_proven = wanted and wanted.isdisjoint(top) and wanted <= set(cells[0].to_pylist())
    if options.orientation != "columns" and not is_proven:
        return Table.of(file, titles, cells, lines, request)
    headed = options.header == "yes" or (options.header == "auto" and _has_names(top[0], cells[0]))
    spare = [c for c in range(headed, len(top)) if top[c] in options.ignore or _is_text(cells[c])]
    samples = np.setdiff1d(np.arange(headed, len(top)), spare).astype(int)
    flat = pa.chunked_array([c for column in cells for c in column.cast(pa.string()).chunks])
    flat, first = flat.combine_chunks(), [top[at] or None for at in samples]
    rows = [first, *(flat.take(samples * len(lines) + row) for row in range(len(lines)))]
    # The corner says what the rows are, and is no name for the samples' IDs beside it.
    are_ids = len(set(first)) == len(first) and all(is_word(c) or c.isdigit() for c in top[1:])
    corner = "" if are_ids and not is_label(top[0]) else top[0] or "heading"
    names = [corner, *(str(name or "") for name in cells[0].to_pylist())] if headed else None
    columns = [pa.chunked_array([row], pa.string()) for row in rows]
    table = replace(Table.of(file, names, columns, samples + 1, request), transposed=True)
    listed = listing(top[at] or f"column {at + 1}" for at in spare)
    return table.noting(f"Left out as no samples: {listed}.") if spare else table


def _has_names(corner: str, first: Any) -> bool:
    """Whether the first column names the features, by words or an axis, and is no sample."""
    cells = [str(cell) for cell in first[:60].to_pylist()]
    if not corner or _is_text(first) or any(map(is_label, [corner, *cells])):
        return True
    steps = np.diff([roughly(cell) for cell in cells if looks_numeric(cell)])
    return len(steps) > 4 and is_word(corner) and bool((steps > 0).all() or (steps < 0).all())


def _is_text(column: Any) -> bool:
    """Judged below any rows of annotations."""
    cells = [str(cell) for cell in column[len(column) // 2 :][-60:].to_pylist()]
    return any(map(is_word, cells)) and not any(map(looks_numeric, cells))
