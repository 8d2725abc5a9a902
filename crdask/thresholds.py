"""The sizes at which crdask takes another path through the code.

Only shapes decide: not the machine, the number of workers or the type of the numbers. Each value is
read as `thresholds.NAME` when it is needed, so that a test can lower it with
`monkeypatch.setattr(thresholds, "NAME", value)`. A cell is one number of a matrix.
"""

# Training sets that are not held in memory

# A smaller training set is always held.
MIN_STREAMED_SAMPLES = 100_000
# Class moments replace the samples only if the samples are this many times as large.
MIN_MOMENT_SAVING = 16
# Past this many cells of the samples and their features together, moments serve where they can.
MOMENT_CELLS = 2**27
# The cells that one task reads, in a pass that finds the moments.
MOMENT_BLOCK_CELLS = 2**23
# Past this many, the default pool trains on only some of the samples.
MAX_HELD_CELLS = 2**29
# The share of MAX_HELD_CELLS that it then keeps, so that a thinned set fits a laptop's memory.
THINNED_SHARE = 1 / 8

# Methods

# Kernels are exact up to this many atoms, whose Gram matrix takes 128 MB.
MAX_EXACT_ATOMS = 4000
# Channel weights from a forest keep at most this many features.
MAX_CHANNELS = 128

# Sparse samples

# Sparse samples stay sparse if they have more columns than this,
MIN_SPARSE_WIDTH = 4096
# and if at most this share of their cells is filled.
MAX_SPARSE_DENSITY = 0.1
# The most coordinates in the span of sparse training samples: 1 GB, which a fit holds a few times.
MAX_SPAN_CELLS = 2**27
# A Φ of up to this many cells, 32 MB, is held whole.
WHOLE_PHI_CELLS = 2**22
# The used columns of a wider Φ are held in float32, up to this many cells.
HELD_PHI_CELLS = 2**25
# The principal axes of up to this many sparse samples come from their Gram matrix.
MAX_DIRECT_PCA_SAMPLES = 2048

# Groups

# The search for near copies computes all distances among up to this many samples.
MAX_EXACT_LINKAGE = 3000
