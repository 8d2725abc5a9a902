"""Small made-up data sets."""

import numpy as np


def subspace_data(sizes, n_features=24, noise=0.6, seed=0, rank=3):
    """Shuffled samples whose classes lie near subspaces. Any seed has the same subspaces."""
    bases = np.random.RandomState(99).standard_normal((len(sizes), rank, n_features))
    random = np.random.RandomState(seed)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    samples = np.einsum("nr,nrd->nd", random.standard_normal((len(labels), rank)), bases[labels])
    return samples + noise * np.sqrt(rank) * random.standard_normal(samples.shape), labels


def clusters(sizes, n_features=24, noise=0.7, seed=0):
    """Shuffled samples around centres that lie well apart. Any seed has the same centres."""
    centres = np.random.RandomState(99).standard_normal((len(sizes), n_features))
    random = np.random.RandomState(seed)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return centres[labels] + noise * random.standard_normal((len(labels), n_features)), labels


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def noisy_scores(n_samples, n_candidates, n_classes, seed):
    """Scores of unequal worth and scale, and their labels."""
    random = np.random.RandomState(seed)
    labels = random.randint(n_classes, size=n_samples)
    scores = 3 + random.standard_normal((n_samples, n_candidates, n_classes))
    scores[np.arange(n_samples), :, labels] -= random.uniform(1.5, 2.5, n_candidates)
    return scores * random.uniform(0.3, 3, (n_candidates, 1)), labels


def exclusive_or(n_samples, n_features, seed=0):
    """Only the first two features tell the label, and neither does alone. Sorted by label."""
    samples = np.random.RandomState(seed).uniform(-1, 1, (n_samples, n_features))
    labels = (samples[:, 0] * samples[:, 1] > 0).astype(int)
    order = np.argsort(labels, kind="stable")
    return samples[order], labels[order]


def waves(lengths, n_channels=2, seed=0):
    """Return noisy signals of these lengths, slow and fast in turn, and their labels."""
    random, labels = np.random.default_rng(seed), np.arange(len(lengths)) % 2
    signals = []
    for length, label in zip(lengths, labels, strict=True):
        wave = np.sin(np.arange(length) * (0.2 + 0.5 * label))
        signals.append(wave + random.normal(0, 0.2, (n_channels, length)))
    return signals, labels


def patient_table(n_patients, seed=0, prefix="P"):
    """Shuffled rows of patients, 2 to 6 each, whose rows share an offset. A third are ill."""
    import pandas as pd

    random = np.random.RandomState(seed)
    patients = random.permutation(np.repeat(np.arange(n_patients), 2 + np.arange(n_patients) % 5))
    is_ill = np.arange(n_patients) % 3 == 0
    centres = 0.7 * random.standard_normal((n_patients, 6)) + 1.6 * is_ill[:, None] * np.eye(6)[0]
    values = centres[patients] + random.standard_normal((len(patients), 6))
    return pd.DataFrame(values, columns=list("abcdef")).assign(
        patient=[f"{prefix}{patient:03}" for patient in patients],
        label=np.where(is_ill[patients], "ill", "well"),
    )


def faces(n_each, n_people=6, side=16, seed=0):
    """Aligned byte images: each person's own pattern under changing light, for any seed."""
    patterns = np.random.RandomState(99).uniform(0.2, 1, (n_people, side, side))
    random, labels = np.random.RandomState(seed), np.arange(n_each * n_people) % n_people
    slopes = random.uniform(-0.25, 0.25, (2, len(labels), 1, 1))
    line = np.linspace(-1, 1, side)
    images = patterns[labels] * (1 + slopes[0] * line + slopes[1] * line[:, None])
    images += 0.06 * random.standard_normal(images.shape)
    return (160 * images).clip(0, 255).astype(np.uint8), labels
