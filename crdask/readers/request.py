"""What a format's reader is asked for."""

from dataclasses import dataclass, replace
from typing import Literal

from crdask.layout import Layout
from crdask.readers.options import ReadOptions
from crdask.readers.samples import Samples

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")
Parts = dict[Part, Samples]


@dataclass(frozen=True)
class Request:
    """One part of a data set.

    layout : the training file's, once that has been read.
    elsewhere : the parts that come from other files, whose flags do not speak of this one.
    """

    options: ReadOptions
    part: Part = "train"
    layout: Layout | None = None
    labelled: bool = True
    elsewhere: frozenset[Part] = frozenset()

    @property
    def label(self) -> str | None:
        return self.own("label") or self.options.label

    @property
    def features(self) -> str | None:
        return self.own("features") or self.options.features

    @property
    def label_file(self) -> str | None:
        return self.own("label_file") if self.labelled else None

    @property
    def image_size(self) -> tuple[int, int] | None:
        if self.options.resize is None:
            return None
        height, width = self.options.resize.split("x")
        return int(height), int(width)

    def for_part(self, part: Part, layout: Layout | None) -> "Request":
        """The request for another part of the same file."""
        return replace(self, part=part, layout=layout or self.layout)

    def with_options(self, **changes: str | None) -> "Request":
        return replace(self, options=self.options.model_copy(update=changes))

    def own(self, option: str) -> str | None:
        """The value of this part's own flag: `--test-label` for the test part's "label"."""
        value: str | None = getattr(self.options, self._field(option))
        return value

    def flag(self, option: str) -> str:
        """The flag that sets `option` for this part."""
        return "--" + (self._field(option) if self.labelled else option).replace("_", "-")

    def _field(self, option: str) -> str:
        return option if self.part == "train" else f"{self.part}_{option}"
