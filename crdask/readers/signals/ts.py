"""The .ts format of the UEA and UCR archives, which sktime and aeon write.

A header of `@` lines comes first. Each line after `@data` is one signal: its channels are separated
by colons and their values by commas, and its label follows the last colon.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Floats
from crdask.data.schema import Dialect
from crdask.errors import InputError
from crdask.phrases import counted, listing
from crdask.readers.contents import read_labels
from crdask.readers.files import File
from crdask.readers.options import Request
from crdask.readers.samples import FileSamples, Parts
from crdask.readers.signals.stacks import stacked_signals
from crdask.readers.text import read_text

_STAMPED_VALUE = re.compile(r"\(([^(),]*),([^(),]*)\)")


def read_ts(file: File, request: Request) -> Parts:
    """Read the signals in a .ts `file`, as the part that `request` names."""
    text = read_text(file, request)
    lines = [
        (number, stripped)
        for number, line in enumerate(re.split(r"\r\n?|\n", text.utf8.decode()), 1)
        if (stripped := line.strip()) and not stripped.startswith(("#", "%"))
    ]
    header, rows = _TsHeader.split_from(file, lines)
    signals, labels = zip(
        *(header.parse(f"{file}, line {at}", row) for at, row in rows), strict=True
    )
    header.check_shapes(file, signals, [number for number, _ in rows])
    n_points = max(signal.shape[1] for signal in signals)
    file.check_size(8 * len(signals) * len(signals[0]) * n_points)
    samples = stacked_signals(file.name, signals, request.schema, header.lengths_vary)
    schema = replace(samples.schema, dialect=Dialect(text.code_page))
    samples = replace(samples, schema=schema).noting(*text.notes)
    return {request.part: _labelled(samples, labels if header.has_labels else None, request)}


def _labelled(
    samples: FileSamples, labels: tuple[str, ...] | None, request: Request
) -> FileSamples:
    """Return the samples with the labels of their label file, or else with the file's own."""
    if request.label_file:
        return replace(samples, labels=read_labels(request, len(samples), None))
    if labels is None and request.labelled:
        raise InputError(
            f"{samples.source} has no class labels; give them with {request.flag('label_file')}, "
            "or label its signals with `predict`"
        )
    return replace(samples, labels=None if labels is None else np.array(labels))


@dataclass(frozen=True)
class _TsHeader:
    """The words after each keyword of a header, by the keyword in lower case."""

    entries: dict[str, list[str]]

    @classmethod
    def split_from(
        cls, file: File, lines: list[tuple[int, str]]
    ) -> tuple["_TsHeader", list[tuple[int, str]]]:
        """Return the header of a `file`, and those of its numbered `lines` that hold signals."""
        entries: dict[str, list[str]] = {}
        for index, (_, line) in enumerate(lines):
            keyword, *words = line.split()
            if keyword.lower() == "@data" and lines[index + 1 :]:
                return cls(entries), lines[index + 1 :]
            entries[keyword.lower()] = words
        raise InputError(f"{file} has no signals after a line @data; download or save it again")

    def says(self, keyword: str, value: str = "true") -> bool:
        return [word.lower() for word in self.entries.get(keyword, [])[:1]] == [value]

    @property
    def has_labels(self) -> bool:
        return self.says("@classlabel")

    @property
    def lengths_vary(self) -> bool:
        return self.says("@equallength", "false")

    def parse(self, place: str, line: str) -> tuple[Floats, str]:
        """Return the (n_channels, n_points) signal on a line, and its label or ""."""
        if self.says("@timestamps"):
            line = _without_stamps(place, line)
        channels, label = line.split(":"), ""
        if self.has_labels or self.says("@targetlabel"):
            label = channels.pop().strip()
        classes = self.entries["@classlabel"][1:] if self.has_labels else []
        is_undeclared = classes and label.lower() not in map(str.lower, classes)
        if not channels or is_undeclared or (self.has_labels and not label):
            raise InputError(
                f"{place} does not end in a colon and one of the classes of @classLabel "
                f"({listing(classes)}); the file may be truncated; correct that line or the header"
            )
        values = [_numbers(place, channel) for channel in channels]
        if len(set(map(len, values))) > 1:
            raise InputError(
                f"{place} has channels of {listing(str(len(each)) for each in values)} values; "
                "give all channels of a signal one length, with ? for a missing value"
            )
        return np.array(values), label

    def check_shapes(self, file: File, signals: tuple[Floats, ...], numbers: list[int]) -> None:
        """Refuse a line whose channels, or whose length if all are to be equal, are unusual."""
        shapes = np.array([signal.shape for signal in signals])
        for axis, noun in enumerate(
            ("channel", "value") if self.says("@equallength") else ("channel",)
        ):
            usual = np.bincount(shapes[:, axis]).argmax()
            if (differs := shapes[:, axis] != usual).any():
                at = differs.argmax()
                other_fix = ", or write @equalLength false" if axis else ""
                raise InputError(
                    f"{file}, line {numbers[at]} has {counted(int(shapes[at, axis]), noun)} but "
                    f"the others have {usual:,}; correct that line{other_fix}"
                )


def _without_stamps(place: str, line: str) -> str:
    """Return a line of (time, value) pairs with the values alone, if the times step evenly."""
    channels = re.split(r"(?<=\))\s*:", line)
    for index, channel in enumerate(channels):
        if pairs := _STAMPED_VALUE.findall(channel):
            stamps, values = zip(*pairs, strict=True)
            steps = np.diff(_times(place, stamps))
            if len(steps) and (steps.min() <= 0 or np.ptp(steps) > 0.1 * steps.min()):
                raise InputError(
                    f"{place} has time stamps that do not rise in even steps; resample the "
                    "signals to even steps, with ? for a missing value"
                )
            channels[index] = ",".join(values)
    return ":".join(channels)


def _times(place: str, stamps: tuple[str, ...]) -> Floats:
    try:
        return np.array(stamps, dtype=float)
    except ValueError:
        try:
            return np.array([each.strip() for each in stamps], "datetime64[us]").astype(float)
        except ValueError as error:
            raise InputError(
                f"{place} has time stamps such as {stamps[0]!r}; write numbers or ISO dates"
            ) from error


def _numbers(place: str, channel: str) -> Floats:
    cells = channel.replace("?", "nan").replace("−", "-").split(",")
    try:
        return np.array(cells, dtype=float)
    except ValueError as error:
        cell = str(error).partition(": ")[2][:40]
        raise InputError(
            f"{place}: {cell} is not a number; correct it, or write ? for a missing value"
        ) from error
