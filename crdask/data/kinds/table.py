"""The rows of a table, which is what samples are unless they are of another kind."""

from typing import ClassVar

from crdask.data.kinds.base import SampleKind, Structure


class TableRows(SampleKind):
    """Samples whose features are columns with no order, each a quantity of its own."""

    name: ClassVar[str] = "table"
    structure: ClassVar[Structure] = Structure.COLUMNS

    def default_views(self, n_training: int) -> list[str]:
        """Return the values and their ranks, whatever `n_training` is."""
        return ["raw", "ranks"]
