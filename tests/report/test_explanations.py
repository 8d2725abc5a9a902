"""The page of `predict --explain` draws the very samples that it names."""

import io
import re
import shutil
from base64 import b64decode
from html import unescape

import numpy as np
import pandas as pd
import pytest
import scipy
from PIL import Image
from synthetic import subspace_data

import crdask

AWKWARD = np.array(["<script>alert(1)</script>", '"><img src=x> {{ 7 }}', "long" * 40])
X, Y = subspace_data([8] * 3)


@pytest.fixture
def explained(tmp_path):
    def explained(train, new, sweep=None, **flags):
        """The table, and the page's part for each sample."""
        usual = {"candidate": "ridge", "view": "raw", "resamples": 1, "report": False}
        run = crdask.sweep(train=train, out=tmp_path / "run", quiet=True, **usual | (sweep or {}))
        new = new(run) if callable(new) else new
        crdask.predict(run.path, new, out=tmp_path / "out.csv", explain=True, quiet=True, **flags)
        table = pd.read_csv(tmp_path / "out.csv")
        return table, (tmp_path / "out.html").read_text("utf-8").split("<article>")[1:]

    return explained


def named_rows(table, at):
    return table.filter(like="sample").loc[at].dropna().astype(int).tolist()


def pictures(part):
    found = re.findall(r'src="data:image/\w+;base64,([^"]+)"', part)
    return [np.asarray(Image.open(io.BytesIO(b64decode(unescape(each))))) for each in found]


def heights(part):
    """Of the first panel's paths, from the sample's to the runner-up's."""
    paths = re.findall(r' d="([^"]*)"', part.partition("</svg>")[0])[::-1]
    return [-np.array(re.findall(r"[ML]\d+ (\d+)", path), float) for path in paths]


def assert_to_one_scale(drawn, values):
    drawn, values = np.concatenate(drawn), np.ravel(values)
    slope, intercept = np.polyfit(values, drawn, 1)
    assert slope * np.ptp(values) > 800
    np.testing.assert_allclose(drawn, slope * values + intercept, atol=1)


@pytest.mark.parametrize("shape", [(6, 4), (2, 4, 3)])
def test_an_image_stands_beside_its_training_images(explained, shape):
    images = np.uint8(20 + 200 * (X - X.min()) / np.ptp(X)).reshape(-1, *shape)
    new = images[:2] + 9
    table, parts = explained((images, Y), new)
    for at, part in enumerate(parts):
        np.testing.assert_array_equal(pictures(part), [new[at], *images[named_rows(table, at)]])


def test_an_image_from_0_to_1_is_as_bright_as_the_bytes_beside_it(explained):
    images = np.uint8(20 + 200 * (X - X.min()) / np.ptp(X)).reshape(-1, 6, 4)
    mixed = images / np.where(Y == 2, 255, 1)[:, None, None]
    table, parts = explained((mixed, Y), images[Y == 2][:1], {"scale": "unit"})
    assert table.loc[0, "label"] == 2
    np.testing.assert_array_equal(pictures(parts[0])[1], images[table.loc[0, "sample_1"]])


def test_flat_rows_are_images_if_the_flag_says_so(explained):
    _, (part,) = explained((X, Y), X[:1], image_shape="6x4")
    np.testing.assert_allclose(
        pictures(part)[0].ravel(), 255 * (X[0] - X[0].min()) / np.ptp(X[0]), atol=0.5
    )


def test_a_spectrum_lies_over_its_training_spectra_and_keeps_its_peak(explained):
    spectra = X @ np.cos(np.outer(np.arange(24), np.linspace(0, 3, 1000)))
    new = spectra[:1].copy()
    new[0, 501] = 2 * spectra.max()
    table, (part,) = explained((spectra, Y), new)
    stretches = np.vstack([new, spectra[named_rows(table, 0)]]).reshape(-1, 5)
    assert_to_one_scale(heights(part), np.column_stack([stretches.min(1), stretches.max(1)]))


def test_a_row_is_drawn_in_standard_units_and_listed_as_it_is(explained):
    rows = X[:, :9] * 10.0 ** np.arange(-4, 5)
    table, (part,) = explained((rows, Y), 1.1 * rows[:1])
    shown = np.vstack([1.1 * rows[:1], rows[named_rows(table, 0)]])
    assert_to_one_scale(heights(part), (shown - rows.mean(axis=0)) / rows.std(axis=0))
    listed = [float(cell.replace(",", "")) for cell in re.findall("<td>([^<]+)</td>", part)]
    np.testing.assert_allclose(listed, shown.T.ravel(), rtol=1e-3)


def test_a_sparse_row_is_drawn_in_the_columns_that_it_uses(explained):
    wide = scipy.sparse.hstack([scipy.sparse.csr_array((24, 5000)), X[:, :9]]).tocsr()
    table, (part,) = explained((wide, Y), wide[:1])
    assert_to_one_scale(heights(part), X[[0, *named_rows(table, 0)], :9])
    assert re.findall(r'title="(\d+)"', part) == [str(5001 + at) for at in range(9)]


def test_measurements_lie_over_the_training_samples_own(explained, tmp_path):
    def measured(run):
        crdask.export(run.path, tmp_path / "model")
        return X[:1] @ np.load(tmp_path / "model/phi.npy").T

    table, (part,) = explained((X, Y), measured, {"dim": 12, "realizations": 1}, measured=True)
    own, first, *_ = heights(part)
    assert (len(own), table["sample_1"][0]) == (12, 0)
    np.testing.assert_array_equal(own, first)


def awkward_page(explained):
    frame = pd.DataFrame(X[:, :6], columns=[f"{name} {n}" for name in AWKWARD for n in (1, 2)])
    frame = frame.assign(id=[f"{n} {AWKWARD[n % 3]}" for n in range(24)])
    new = frame.copy()
    new.iloc[0, 2] = np.nan
    return explained((frame, AWKWARD[Y]), (new, AWKWARD[Y[::-1]]), impute=True)[1]


def test_users_text_stays_text_and_a_gap_stays_a_gap(explained):
    parts = awkward_page(explained)
    assert not re.search("<script|<img", page := "".join(parts))
    assert all(name in unescape(page.replace("<wbr>", "")) for name in AWKWARD)
    assert (len(heights(parts[0])[0]), parts[0].count("<td>–</td>")) == (5, 1)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
@pytest.mark.parametrize("kind", ["table", "images"])
def test_the_page_fits_a_phone(explained, processes, tmp_path, kind):
    from tests.report import test_browser

    if kind == "table":
        awkward_page(explained)
    else:
        explained((X.reshape(-1, 6, 4), AWKWARD[Y]), X.reshape(-1, 6, 4))
    page = test_browser.measured(processes, tmp_path, "out.html", width=340)
    assert (page["overflow"], page["scripts"]) == (0, 0)
    assert bool(page["images"]) == (kind == "images")
    assert all(width == 4 and height > 40 for width, height in page["images"])
