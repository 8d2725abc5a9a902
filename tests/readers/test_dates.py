"""Dates and times, which give away classes that were recorded one after another."""

import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.RandomState(0)
DAYS = RANDOM.uniform(0, 60, 200)
LABEL = (DAYS > 30).astype(int)
MOMENTS = pd.Timestamp("2021-03-01") + pd.to_timedelta(DAYS, "D")
NOISE = pd.DataFrame(RANDOM.normal(size=(200, 4)), columns=list("abcd"))
CLOCKS = {
    "spreadsheet": 44256 + DAYS,
    "whole days": 44256 + DAYS.astype(int),
    "Unix": 1.6e9 + DAYS * 86400,
    "Unix ms": (1.6e12 + DAYS * 86400e3).round(-7).astype(np.int64),
    "MATLAB": 738216 + DAYS,
    "Julian": 2459274.5 + DAYS,
    "digits": MOMENTS.strftime("%Y%m%d%H").astype(int),
    "years": 2021 + DAYS / 365,
}


def saved(values, labels=LABEL):
    NOISE.assign(acquired=values, label=labels).to_csv("a.csv", index=False)
    return "a.csv"


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_time_under_any_name_needs_a_flag_if_it_tells_the_label(read, refusal, clock):
    message = refusal(saved(CLOCKS[clock]))
    assert all(word in message for word in ("'acquired'", "--keep", "--ignore"))
    assert read("a.csv", ignore="acquired").train.values.shape == (200, 4)
    assert read("a.csv", keep="acquired").train.values.shape == (200, 5)
    assert read(saved(CLOCKS[clock], np.arange(200) % 2)).train.values.shape == (200, 5)


@pytest.mark.parametrize(
    "amounts",
    [30_000 + 400 * DAYS, 45_000 + 300 * (LABEL + NOISE["a"] * NOISE["b"])],
    ids=["a wide span", "overlapping classes"],
)
def test_an_informative_income_stays_a_feature(read, amounts):
    assert read(saved(amounts)).train.values.shape == (200, 5)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%b %d, %Y", "%A %d %B %Y", "%Y%m%dT%H00"])
def test_dates_in_text_are_left_out(read, form):
    written = np.where(np.arange(200) == 7, "unknown", MOMENTS.floor("D").strftime(form))
    train = read(saved(written)).train
    assert train.values.shape == (200, 4)
    assert "Columns left out as dates: acquired." in train.notes
