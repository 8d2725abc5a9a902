"""An exported model's folder: its metadata and its arrays.

`model.json`
    Everything but the arrays, as `metadata` defines it, with the SHA-256 of each file.
`samples.npy`, `labels.npy`, `rows.npy`
    The training samples, their classes, and their rows in the training file. Sparse samples are in
    `samples.npz`.
`units.npy`, `ids.npy`, `groups.npy`, `places.npy`
    A number that one group's samples share and, where known, the IDs, the subjects and the places
    of a scene's pixels.
`features_<n>.npy`
    The training samples in view n, unless that is `raw`. An older model has only costly views'.
`learned_<name>_<n>.npy`
    What view n has learned, such as its filters. Without these files it is learned again.
`fits.npy`, `fits_<n>.npy`
    The fitted scaling and candidates of `raw` and of view n, as `packing` packs them. Without these
    files, or if another version of crdask wrote them, they are fitted again. Sparse samples and a
    user's own view never have them.
`phi.npy`, `fill.npy`, `centre.npy`, `gain.npy`
    Where they are used: Φ with any standardising folded in, the imputed values, and the scaling.
    In a view other than `raw`, the names of Φ and `fill` end in `_<n>`.
`phi_hashes.npy`
    The hashes of a Φ for sparse samples that is too large to save, and so is drawn again.
`<hash>.npy`
    The user's own Φ, weights and occluder.

A model that was fitted from class moments has these files in place of its samples:

`class_sizes.npy`, `class_means.npy`
    Each class's number of samples, and the mean of its features.
`class_roots.npy`, `class_ranks.npy`
    Stacked matrices R whose RᵀR is a class's scatter about its mean, and their numbers of rows.
`examples.npy`, `column_means.npy`
    A few training samples, by which data in other units is noticed, and the mean of each column.
`origin.npy`
    Under `residual=full`, what is subtracted from the whole samples.
"""
