from collections import Counter

from runs import assert_same_run

from crdask.combine.base import Combiner
from crdask.pipeline.reduce.job import Reducer


def test_threads_learn_each_blend_once_and_before_the_reducer_starts(study, tmp_path, monkeypatch):
    n_learned, stage = Counter(), []
    cross_validate, reduce = Combiner.cross_validate, Reducer.reduce

    def counting(*arguments):
        n_learned[stage[-1]] += 1
        return cross_validate(*arguments)

    def reducing(*arguments, **options):
        stage.append(f"reducer of {stage[-1]}")
        return reduce(*arguments, **options)

    monkeypatch.setattr(Combiner, "cross_validate", counting)
    monkeypatch.setattr(Reducer, "reduce", reducing)
    for workers in (1, 2):
        stage.append(workers)
        study.sweep(tmp_path / str(workers), workers=workers)
    assert (n_learned[1], n_learned[2]) == (0, study.flags["realizations"])
    assert n_learned["reducer of 1"] == n_learned[2] + n_learned["reducer of 2"]
    assert_same_run(tmp_path / "2", tmp_path / "1")
