"""Columns of dates and times, whether they are written as text or counted as numbers."""

import re

import numpy as np

from crdask.readers.tables.table import Column

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_WRITTEN = re.compile(
    r"\d{1,4}([-/.]\w{1,3}[-/.]\d\d|:\d\d)"  # 2021-03-05, 5/Mar/21, 14:30
    r"|(19|20)\d\d[01]\d[0-3]\d[T_ -][0-2]\d:?[0-5]\d"  # 20210305T1430
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th)?\.? ?{_MONTH}\.?,? ?\d\d"  # Fri, 5 March 2021
    rf"|{_MONTH}\.? +\d\d?(st|nd|rd|th)?,? \d\d)",  # Mar 5, 2021
    re.IGNORECASE,
)

_DAYS, _SECONDS = 365.25, 365.25 * 86400
_FIRST_YEAR, _LAST_YEAR = 1980, 2045
# For each way of counting time: the year that is 0, what a year adds, and how many years are a
# narrow span. That is few where the numbers are also common as amounts.
_CLOCKS = {
    "spreadsheet days": (1900, _DAYS, 10),
    "days since 1970, as in R": (1970, _DAYS, 3),
    "days since 1960, as in SAS and Stata": (1960, _DAYS, 3),
    "MATLAB's datenum": (0, _DAYS, 30),
    "Julian days": (-4712, _DAYS, 30),
    "modified Julian days": (1858.9, _DAYS, 10),
    "years": (0, 1, 30),
    "YYYYMM": (0, 1e2, 30),
    "YYYYDDD": (0, 1e3, 30),
    "YYYYMMDD": (0, 1e4, 30),
    "YYYYMMDDhh": (0, 1e6, 30),
    "YYYYMMDDhhmm": (0, 1e8, 30),
    "YYYYMMDDhhmmss": (0, 1e10, 30),
    "Unix seconds": (1970, _SECONDS, 15),
    "Unix milliseconds": (1970, _SECONDS * 1e3, 15),
    "Unix microseconds": (1970, _SECONDS * 1e6, 15),
    "Unix nanoseconds": (1970, _SECONDS * 1e9, 15),
    "seconds since 1904, as in LabVIEW": (1904, _SECONDS, 15),
    "seconds since 1582, as in SPSS": (1582.8, _SECONDS, 15),
    "Windows file times": (1601, _SECONDS * 1e7, 15),
    ".NET ticks": (1, _SECONDS * 1e7, 15),
}


def is_written_date(column: Column) -> bool:
    """Return whether most distinct cells of `column` are dates or times, in words or digits."""
    if not column.is_text:
        return False
    cells = column.categories[column.categories != ""]
    sampled = cells[:: max(len(cells) // 50, 1)]
    return 2 * sum(bool(_WRITTEN.match(cell)) for cell in sampled) > len(sampled)


def is_counted_time(column: Column) -> bool:
    """Return whether all of a column's numbers lie in a narrow and plausible span of some clock."""
    low = float(np.fmin.reduce(column.numbers))
    high = float(np.fmax.reduce(column.numbers))
    for epoch, per_year, n_years in _CLOCKS.values():
        first, last = epoch + low / per_year, epoch + high / per_year
        if _FIRST_YEAR <= first < last <= min(first + n_years, _LAST_YEAR):
            return True
    return False
