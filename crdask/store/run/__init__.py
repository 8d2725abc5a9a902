"""A run's Zarr store: its samples, splits, plan, scores and chosen model.

The attributes of the root hold the format, the seed, the class names, and hashes of each input.
Every chunk of scores, samples and splits ends in a CRC-32C, and every record carries its SHA-256.

`<method>_validation_<key>`, `<method>_test_<key>`
    One candidate's float32 scores in one setting, as (resample, realization, sample, class). The
    samples are in their files' order, and what was not computed reads as NaN. The key is a hash of
    all that decides the numbers, and the attributes say the same in words.
`<method>_damaged_<key>`
    Under the default model of images, the scores of damaged copies of some validation samples.
`class`
    The class names, in the order of the scores.
`data/train`, `data/validation`, `data/test`
    The samples as they were read. Sparse samples are a group of `data`, `indices` and `indptr`.
`data/labels`, `data/units`
    For the samples of those files in turn, the class and a number that one group's samples share.
`data/<file>_ids`, `data/<file>_groups`
    The samples' IDs and subjects, where those are known.
`scenes/<hash>`
    A scene's labelled pixels as (line, column) and, if a view has a window, its cube.
`features/<key>_<file>`
    A costly view's float32 features, with NaN for a sample that no split has used.
`splits/<key>/roles`, `splits/<key>/folds`
    For each (resample, sample), the role (0 train, 1 validation, 2 test) and the validation fold.
    −1 stands for none.
`matrices/<hash>`
    The user's own Φ, weights and occluder.
`phi/<projection>_<dim>`
    A hash of each random Φ, which is drawn again from the seed and checked against it.
`plan`, `history`, `choice`
    Records in attributes: the last sweep's settings and candidates; each array's times and
    failures; and the reducer's blends and choices. `reduce --out` writes `choice.zarr` instead.
"""
