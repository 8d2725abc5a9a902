"""The classes in a scene's map: which pixels have one, and what each is called."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Bools, Texts
from crdask.data.class_index import ClassIndex
from crdask.data.schema import Schema
from crdask.data.spelling import canonical_label, label_text, loose_key
from crdask.errors import InputError
from crdask.phrases import listing
from crdask.readers.arrays.grids import Grid, placement
from crdask.readers.arrays.variables import Variable
from crdask.readers.formats import image_format
from crdask.readers.labels import as_text
from crdask.readers.names import words
from crdask.readers.options import Request

MAX_COLOURS = 64
_BLACK = 0x000000
_WHITE = 0xFFFFFF
_PLACEHOLDER = r"(?i)(class|region|roi)[ _#]*\d+"
_NO_CLASS = (
    r"(un|not|non)(classified|label+ed|defined|assigned)|background|unknown|none|void|ignored?"
    r"|no(data|class|label)|masked(pixels)?|fill(value)?|missing"
)


@dataclass(frozen=True, eq=False)
class ClassMap:
    """A map on the grid of its scene, with an entry for each pixel in C order.

    Attributes
    ----------
    values
        The value of each pixel in the map, of shape (height * width,).
    labelled
        Whether each pixel has a class.
    names
        The name of each pixel value that has one, keyed by the value as text.
    """

    values: Array
    labelled: Bools
    names: dict[str, str]

    @classmethod
    def read(cls, truth: Variable, cube: Grid, request: Request) -> "ClassMap":
        """Read a map and lay it on its scene.

        Parameters
        ----------
        truth
            The map, of numbers or in colours.
        cube
            The grid of the scene that it labels.
        request
            The part that is wanted, with --unlabelled and any training classes.

        Returns
        -------
        ClassMap
            The class of each of the scene's pixels.
        """
        map_placement = placement(cube, Grid.of_map(truth))
        values = truth.values
        if is_in_colours(truth):
            values = _colour_codes(truth)
        if is_in_colours(truth) and not _is_grey(truth):
            names = _colour_names(truth, np.unique(values), request)
            marks = np.array(_unlabelled_colours(truth, names, request))
        else:
            names = _class_names(truth, np.unique(values), request)
            marks = _unlabelled_values(truth, np.unique(values), names, request)
        labelled = ~np.isin(values, marks) & ~np.isnan(values)
        return cls(
            map_placement.apply(values).ravel(), map_placement.apply(labelled).ravel(), names
        )

    def labels(self, pixels: Array | slice) -> Texts:
        """Return the class of each of the `pixels`, and "" for one that has none."""
        distinct, codes = np.unique(self.values[pixels], return_inverse=True)
        names = np.array([self.names.get(value, value) for value in as_text(distinct).tolist()])
        return np.where(self.labelled[pixels], names[codes], "")

    def class_values(self, labels: Texts) -> tuple[tuple[str, int], ...]:
        """Return the name and the pixel value of each class among `labels` that has a name."""
        used = set(np.unique(labels).tolist())
        return tuple((name, int(value)) for value, name in self.names.items() if name in used)


def trained_names(schema: Schema | None) -> dict[str, str]:
    """Return the class names of the training map in `schema`, keyed by pixel value as text."""
    pairs = schema.scene.class_values if schema and schema.scene else ()
    return {str(value): name for name, value in pairs}


def by_trained_names(labels: Texts, schema: Schema | None) -> Texts:
    """Return `labels` with each pixel value replaced by the class that `schema` names for it."""
    names = trained_names(schema)
    if not names:
        return labels
    names |= {name: name for name in names.values()}
    distinct, codes = np.unique(labels, return_inverse=True)
    renamed = [names.get(canonical_label(label), label) for label in distinct.tolist()]
    return np.array(renamed, np.str_)[codes]


def is_in_colours(truth: Variable) -> bool:
    """Return whether `truth` has the shape of a picture in red, green, blue and perhaps alpha."""
    return len(truth.shape) == 3 and truth.shape[2] in (3, 4) and truth.shape[0] > 1


def _is_grey(truth: Variable) -> bool:
    colours = np.nan_to_num(truth.values[..., :3])
    return bool((colours == colours[..., :1]).all())


def _colour_codes(truth: Variable) -> Array:
    """Return each pixel's 0xRRGGBB, or its level if the picture is grey, and NaN if it is clear."""
    pixels = truth.values
    if np.nanmin(pixels) < 0 or np.nanmax(pixels) > 255:
        raise InputError(
            f"{truth.file} has {pixels.shape[2]} bands, which are not colours from 0 to 255; "
            "give a map of one band, with a number for each class"
        )
    weights = (1, 0, 0) if _is_grey(truth) else (2**16, 2**8, 1)
    codes = np.nan_to_num(pixels[..., :3]) @ np.array(weights, float)
    codes[np.isnan(pixels).all(axis=2) | (pixels[..., 3:] == 0).any(axis=2)] = np.nan
    return np.asarray(codes)


def _colour_names(truth: Variable, codes: Array, request: Request) -> dict[str, str]:
    """Return a name such as `#ff0000` for each colour code, keyed by the code as text."""
    codes = codes[~np.isnan(codes)].astype(int)
    is_lossy = truth.is_raster and image_format(truth.file.head()) == "JPEG"
    if is_lossy or len(codes) > MAX_COLOURS:
        raise InputError(
            f"{truth.file} is a map in {len(codes):,} colours, as JPEG compression and smoothed "
            "edges give, so its classes cannot be told apart; give a PNG or a TIFF with exactly "
            "one colour for each class, or a map of one band with a number for each class"
        )
    if request.schema and not _is_trained_on_colours(request):
        raise InputError(
            f"{truth.file} is a map in colours, but the training classes are not colours; "
            "give a map of one band, with the number of each pixel's class"
        )
    return {str(code): f"#{code:06x}" for code in codes.tolist()}


def _is_trained_on_colours(request: Request) -> bool:
    names = [*request.classes, *trained_names(request.schema).values()]
    return any(re.fullmatch(r"#[\da-f]{6}", name) for name in names)


def _unlabelled_colours(truth: Variable, names: dict[str, str], request: Request) -> list[int]:
    """Return the colours that stand for no class.

    Without --unlabelled, that is transparency or else black. A map that also has white, or has both
    of those, is refused as ambiguous.
    """
    model_classes = {*request.classes, *trained_names(request.schema).values()}
    codes = {name: int(code) for code, name in names.items() if name not in model_classes}
    if typed_marks := request.options.unlabelled:
        spellings = {"#" + name.lower().removeprefix("#") for name in typed_marks}
        if request.schema is None and (unknown := spellings - {*codes, "#none"}):
            raise InputError(
                f"{truth.file} has no colour {min(unknown)} for --unlabelled; "
                f"its colours are {listing(codes, MAX_COLOURS)}"
            )
        return [code for name, code in codes.items() if name in spellings]
    if np.isnan(truth.values).any() or (truth.values[..., 3:] == 0).any():
        is_unambiguous = _BLACK not in codes.values() and _WHITE not in codes.values()
    else:
        is_unambiguous = _BLACK in codes.values() and _WHITE not in codes.values()
    if is_unambiguous or not codes:
        return [_BLACK] if _BLACK in codes.values() else []
    raise InputError(
        f"{truth.file} is a map in colours, and any of {listing(codes, 20)} may mark unlabelled "
        f"pixels; name each colour that does, as in --unlabelled '{max(codes)}', or give "
        "--unlabelled none"
    )


def _class_names(truth: Variable, values: Array, request: Request) -> dict[str, str]:
    """Return the names of a map's values: its own, or else those that the training map gave them.

    If the training classes are numbers, the map's values are left as numbers too.
    """
    present = set(as_text(values).tolist())
    legend = _made_distinct({str(value): name for value, name in truth.class_names.items()})
    legend = {value: name for value, name in legend.items() if value in present}
    if request.schema is None:
        return legend
    if _is_trained_on_colours(request):
        raise InputError(
            f"{truth.file} is a map of numbers, but the training classes are colours; "
            "give a map in the colours of the training map"
        )
    trained = trained_names(request.schema)
    model_classes = {*request.classes, *trained.values()}
    respelled = ClassIndex(model_classes).respell(np.array(list(legend.values()), np.str_)).tolist()
    if not trained and model_classes.isdisjoint(respelled):
        return {}
    informative = {
        value: name
        for value, name in zip(legend, respelled, strict=True)
        if name in model_classes or not re.fullmatch(_PLACEHOLDER, name)
    }
    return legend | trained | informative


def _made_distinct(names: dict[str, str]) -> dict[str, str]:
    """Return the names with its value after each repeated one, so that no two classes merge."""
    names = {
        value: canonical_label(label_text(name))
        for value, name in names.items()
        if label_text(name)
    }
    counts = Counter(map(loose_key, names.values()))
    return {
        value: f"{name} ({value})" if counts[loose_key(name)] > 1 else name
        for value, name in names.items()
        if name != value
    }


def means_no_class(name: str) -> bool:
    """Return whether a `name` in a legend means unlabelled pixels, as `Unclassified` does."""
    return bool(re.fullmatch(_NO_CLASS, "".join(words(name))))


def _unlabelled_values(
    truth: Variable, values: Array, names: dict[str, str], request: Request
) -> Array:
    """Return the values that stand for no class. A model's class is never taken for one.

    Without --unlabelled, the usual marks are 0, negative numbers, NaN, 65535, and 255 in a map of
    bytes. If the map has its own no-data value, 0 is read as a class. If a usual mark could as well
    be a class, the map is refused, and the user is asked which it is.
    """
    texts = as_text(values)
    labels = np.array([names.get(text, text) for text in texts.tolist()])
    legend = {str(value): name for value, name in truth.class_names.items() if name}
    is_named = np.isin(texts, list(legend))
    is_no_class = np.array([means_no_class(legend.get(text, "")) for text in texts.tolist()])
    is_usual_mark = ~(values > 0) | (values == 65535) | ((values == 255) & ~(values > 255).any())
    if given := request.options.unlabelled:
        typed = np.array([mark for mark in given if mark != "none"], np.str_)
        respelled = ClassIndex(labels.tolist()).respell(typed)
        is_given = np.isin(texts, given) | np.isin(labels, [*given, *respelled])
        return np.asarray(values[is_given | (is_no_class & is_usual_mark & ("none" not in given))])
    is_model_class = np.isin(labels, [*request.classes, *trained_names(request.schema).values()])
    is_mark = is_usual_mark & ~is_model_class & (is_no_class | ~is_named)
    has_nodata = truth.marks_absent and np.isnan(values).any()
    if has_nodata:
        is_mark &= is_no_class | (values != 0)
    marks: Array = values[is_mark]
    # In ENVI, 0 is unclassified under whatever name, but other programs count classes from 0.
    if ((values == 0) & is_named & ~is_no_class & ~is_model_class).any() and not truth.marks_absent:
        raise _ambiguous_value_error(
            truth, np.append(marks, 0), 0, f", which it calls {legend['0']!r},"
        )
    if 0 in values[is_mark & ~is_no_class] and not truth.marks_absent:
        _check_palette(truth, values[~is_mark & ~is_model_class & ~is_named])
    # Classes may be levels of grey that reach 255, or be counted from 0.
    is_doubtful = is_mark & ~is_no_class
    if 255 in values[is_doubtful] and (values[~is_mark & ~is_model_class] > 127).any():
        raise _ambiguous_value_error(truth, marks, 255)
    if 0 in values[is_doubtful] and len(marks) > 1:
        raise _ambiguous_value_error(truth, marks, 0)
    return marks


def _check_palette(truth: Variable, classes: Array) -> None:
    """Refuse a palette in which black or white, and not the colour of 0, may be the background.

    A drawing program numbers the colours of a palette in any order.
    """
    blank = {"#000000": "black", "#ffffff": "white"}
    backgrounds = [value for value in classes.tolist() if truth.palette.get(value) in blank]
    if backgrounds and truth.palette[0] not in blank:
        value = backgrounds[0]
        raise InputError(
            f"{truth.file} is a map in colours, in which 0 is {truth.palette[0]} and {value:g} is "
            f"{blank[truth.palette[value]]}; say which marks unlabelled pixels, with "
            f"--unlabelled 0 or --unlabelled {value:g}"
        )


def _ambiguous_value_error(
    truth: Variable, marks: Array, value: int, remark: str = ""
) -> InputError:
    """Return the error that asks whether `value` is a class or marks unlabelled pixels."""
    others = [text or "none" for text in as_text(marks[marks != value])] or ["none"]
    flags = " ".join(f"--unlabelled {text}" for text in others)
    return InputError(
        f"{truth.location} holds {' and '.join(f'{mark:g}' for mark in marks)}, "
        f"and {value}{remark} "
        f"may be a class or mark unlabelled pixels; give {flags} if it is a class, and add "
        f"--unlabelled {value} if it is not"
    )
