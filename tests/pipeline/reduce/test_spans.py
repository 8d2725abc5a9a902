"""However the reducer's work is cut, its tables are the same."""

import numpy as np
import pandas as pd
import pytest
from synthetic import subspace_data

import crdask
from crdask.parallel import trees
from crdask.pipeline.reduce import validation


@pytest.mark.parametrize("grouped", [False, True])
def test_spans_of_realizations_merge_to_the_whole(tmp_path, monkeypatch, grouped):
    samples, labels = subspace_data([30] * 3, n_features=10)
    table = pd.DataFrame(samples).add_prefix("x").assign(label=labels)
    subjects = {"subject": table.groupby("label").cumcount() // 2 * 3 + labels} if grouped else {}
    table.assign(**subjects).to_csv(tmp_path / "table.csv", index=False)
    whole = crdask.sweep(
        train=tmp_path / "table.csv",
        group="subject" if grouped else None,
        candidate=["nsc:rank=2", "ridge"],
        combiner=["stack", "crboost:weights=pooled"],
        dim=6,
        realizations=13,
        resamples=1,
        out=tmp_path / "whole",
        report=False,
        quiet=True,
    )
    monkeypatch.setattr(validation, "SPAN_READS", 2 * 3)
    monkeypatch.setattr(trees, "FAN_IN", 2)
    cut = crdask.reduce(whole.path, out=tmp_path / "cut", quiet=True)
    assert np.unique(cut.table("fusion")["fused"]).tolist() == [1, 2, 5, 10, 13]
    for name in (name[:-4] for name in whole.summary["files"] if name.endswith(".csv")):
        pd.testing.assert_frame_equal(cut.table(name), whole.table(name), atol=1e-8, obj=name)
