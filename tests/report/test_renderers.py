"""Each kind of sample has one renderer, which the report and the explanations share."""

import numpy as np
import pytest

from crdask.data.schema import Schema
from crdask.pipeline.predict.explanation_page import PageContent
from crdask.report.renderers import renderer_for
from crdask.report.renderers.image import ImageRenderer
from crdask.report.renderers.table import TableRenderer

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.standard_normal((200, 60))
SMOOTH = NOISE.cumsum(axis=1)


def names(pattern, numbers):
    return [pattern.format(number) for number in numbers]


@pytest.mark.parametrize(
    ("schema", "requested_shape", "expected"),
    [
        (Schema(24), (), TableRenderer),
        (Schema(24, image_shape=(6, 4)), (), ImageRenderer),
        (Schema(24), (6, 4), ImageRenderer),
        (Schema(24), (5, 5), TableRenderer),
        (Schema(24, kind="melody"), (), TableRenderer),
    ],
)
def test_the_kind_picks_the_renderer_and_any_other_is_a_table(schema, requested_shape, expected):
    assert type(renderer_for(schema, requested_shape)) is expected


@pytest.mark.parametrize("n_channels", [1, 2, 3, 4, 5])
def test_three_or_four_channels_are_colours_and_others_are_averaged(n_channels):
    image = np.arange(24.0 * n_channels).reshape(6, 4, n_channels) ** 2
    expected = image[..., :3] if n_channels in (3, 4) else image.mean(axis=2)
    picture = renderer_for(Schema(image.size, image_shape=image.shape)).picture(image.ravel())
    np.testing.assert_allclose(picture, (expected - expected.min()) / np.ptp(expected))


@pytest.mark.parametrize(
    ("values", "columns", "style"),
    [
        (SMOOTH, names("x{}", range(60)), "spectra"),
        (NOISE, names("x{}", range(60)), "rows"),
        (NOISE, names("abs_{}", range(400, 520, 2)), "spectra"),
        (SMOOTH[:, :29], names("x{}", range(29)), "rows"),
        (np.c_[NOISE[:, 0], SMOOTH], ["age", *names("x{}", range(60))], "spectra"),
        (np.c_[NOISE, SMOOTH[:, :40]], names("a{}", range(60)) + names("x{}", range(40)), "rows"),
    ],
)
def test_rows_are_drawn_as_spectra_if_most_columns_form_one(values, columns, style):
    schema = Schema(len(columns), tuple(columns))
    content = PageContent("new.csv", "a model", 0, schema, (), values, ())
    assert renderer_for(schema).case_drawing(content).style == style
