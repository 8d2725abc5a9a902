"""Tables that are read for a model, or after a training table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from crdask.layout import Layout

GAP = [np.nan, np.nan]
PAIR = Layout(2, ("u", "v"), label_column="label")


def text(content, path="new.csv"):
    Path(path).write_bytes(content.encode())
    return path


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("header", ["u,v\n", ""])
def test_a_row_of_empty_cells_keeps_its_place(unlabelled, assert_holds, header, end):
    path = text(f"{header},\n1.5,2\n\n,\n \n3.5,4\nNA,NA\n5.5,6\n,\n\n".replace("\n", end))
    rows = [GAP, [1.5, 2], GAP, [3.5, 4], GAP, [5.5, 6]]
    assert_holds(unlabelled(path, PAIR), np.array(rows))


def test_an_empty_row_keeps_its_id(unlabelled, assert_holds):
    samples = unlabelled(text("tube,u,v\na,1,2\nb,,\n,,\nd,3,4\n"), PAIR)
    assert_holds(samples, np.array([[1, 2], GAP, GAP, [3, 4]]))
    assert samples.ids.tolist() == ["a", "b", "", "d"]


@pytest.mark.parametrize("writer", ["to_excel", "to_parquet"])
def test_an_empty_row_keeps_its_place_in_other_formats(unlabelled, assert_holds, writer):
    rows, path = np.array([[1.5, 2], GAP, [3.5, 4]]), "a.xlsx" if "excel" in writer else "a.parquet"
    getattr(pd.DataFrame(rows, columns=["u", "v"]), writer)(path, index=False)
    assert_holds(unlabelled(path, PAIR), rows)


def test_a_blank_line_in_one_column_is_an_empty_cell(unlabelled, assert_holds):
    samples = unlabelled(text("u\n1.5\n\n2.5\n\n"), Layout(1, ("u",)))
    assert_holds(samples, np.array([[1.5], [np.nan], [2.5]]))
