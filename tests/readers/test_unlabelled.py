"""--unlabelled leaves samples out of every kind of input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

LABELS = np.array(["1", "2", "todo"] * 10)
KEPT = LABELS != "todo"


def test_a_table_is_read_as_if_it_lacked_those_rows(read, assert_holds, X):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        soil=["clay", "clay", "peat", "sand"] * 7 + ["clay"] * 2
    )
    frame.loc[~KEPT, ["a", "soil"]] = np.nan, "silt"
    frame = frame.assign(label=LABELS)
    frame[KEPT].to_csv("b.csv", index=False)
    frame.assign(n=np.arange(30)).to_csv("a.csv", index=False)
    data, clean = read("a.csv", "a.csv", unlabelled="todo"), read("b.csv").train
    for part in data.train, data.test:
        assert_holds(part, clean.values, LABELS[KEPT])
    assert "a.csv: left out 10 samples labelled 'todo'." in data.train.notes


def test_arrays_frames_and_label_files_lose_them_too(read, assert_holds, X):
    np.savez("a.npz", X=X, y=LABELS)
    np.save("a.npy", X)
    Path("y.txt").write_text("\n".join(np.char.upper(LABELS)))
    sources = [("a.npz", None), ("a.npy", "y.txt"), ((X, LABELS), None)]
    for source, labels in [*sources, ((pd.DataFrame(X), LABELS), None)]:
        train = read(source, label_file=labels, unlabelled="todo").train
        assert_holds(train, X[KEPT], LABELS[KEPT])


def test_a_folder_or_a_part_of_a_name_may_mark_them(read, images):
    for at, label in enumerate(LABELS):
        Path(f"a/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[at]).save(f"a/{label}/{label}-{at}.png")
    for flags in {}, {"label_pattern": r"(\w+)-"}:
        assert read("a", unlabelled="todo", **flags).train.labels.tolist() == sorted(LABELS[KEPT])


@pytest.mark.parametrize("label_file", [None, "y.csv"])
def test_blank_labels_are_left_out_by_the_flag_that_their_refusal_names(
    read, refusal, assert_holds, X, label_file
):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(id=np.arange(30))
    labels = frame[["id"]].assign(label=np.where(KEPT, LABELS, ""))
    labels.to_csv("y.csv", index=False)
    (frame if label_file else frame.merge(labels)).to_csv("a.csv", index=False)
    assert "--unlabelled NA" in refusal("a.csv", label_file=label_file)
    assert_holds(read("a.csv", label_file=label_file, unlabelled="NA").train, X[KEPT], LABELS[KEPT])


def test_a_part_with_no_labelled_sample_is_refused(refusal, X):
    assert "every sample is labelled 'todo'" in refusal(
        (X, LABELS), (X, ["todo"] * 30), unlabelled="todo"
    )
