"""Why Algorithm 1 falls short in Table 6: its protocol with one change at a time, over ten Φ.

python jobs/table6_variants.py --data-dir DIR

The algorithm picks candidates by their mean margin over their largest, which no rescaling of a
whole candidate changes. NSC is right more often than the lasso, but its mistakes have the larger
margins, so all the weight goes to the lasso. Dividing each sample's residuals by their sum reverses
that. None of the other changes closes the gap, and only the order by file name gives the paper's
figures for the three candidates.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from PIL import Image

import crdask
from crdask.arrays import Floats, Ints
from crdask.combine.base import Member
from crdask.combine.blend import Blend, ValidationScores, in_domain
from crdask.combine.boosting import CRBoost
from crdask.jobs.command_line import launch
from crdask.jobs.display import aligned
from crdask.preprocessing.projections import random_phi
from crdask.solvers.blends import margins

DIM = 100
N_REALIZATIONS = 10
PARTS = (slice(0, 20), slice(20, 40), slice(40, 59))
MEMBERS = [
    Member("ridge", "ridge", "collaborative"),
    Member("lasso", "lasso", "collaborative"),
    Member("nsc", "nsc", "subspace"),
]
PUBLISHED_WEIGHTS = {"CRBoosting": [0, 0.1677, 0.8323], "CRBoosting-T": [0, 0.3741, 0.6259]}


@dataclass(frozen=True)
class Variant:
    """A protocol: the scaling, the lasso's eps, and the order in which images are split."""

    scaling: str = "unit"
    eps: float = 0.002
    order: str = "name"


VARIANTS = {
    "table6.toml": Variant(),
    "no scaling": Variant(scaling="none"),
    "unit length before projection": Variant(scaling="before"),
    "each image less its mean": Variant(scaling="zero-mean"),
    "lasso eps 0.02": Variant(eps=0.02),
    "lasso eps 0.2": Variant(eps=0.2),
    "ordered by the light's angle": Variant(order="angle"),
    "in random order": Variant(order="random"),
}

Scored = tuple[ValidationScores, ValidationScores]


def lengths(rows: Floats) -> Floats:
    return np.linalg.norm(rows, axis=1, keepdims=True)


class Faces:
    """Extended Yale B under each of the Φ that table6.toml draws."""

    def __init__(self, folder: Path) -> None:
        paths = sorted(path for path in folder.glob("*/*.pgm") if "Ambient" not in path.name)
        images = np.array([np.ravel(Image.open(path)) for path in paths], dtype=np.float32)
        phis = [random_phi(0, "gaussian", DIM, n, images.shape[1]) for n in range(N_REALIZATIONS)]
        lights = np.radians([list(map(int, re.findall(r"[+-]\d+", p.name))) for p in paths])
        self.labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
        self.frontality = np.cos(lights).prod(axis=1)
        self.image_lengths = lengths(images)
        self.measured = [(images @ phi.T.astype(np.float32)).astype(float) for phi in phis]
        self.measured_means = [np.outer(images.mean(axis=1), phi.sum(axis=1)) for phi in phis]

    def features(self, scaling: str, realization: int) -> Floats:
        """Return one Φ's features, always with a mean length of 1 so that eps keeps its meaning."""
        rows = self.measured[realization]
        if scaling == "zero-mean":
            rows = rows - self.measured_means[realization]
        rows = rows / {"none": 1, "before": self.image_lengths}.get(scaling, lengths(rows))
        return np.asarray(rows / lengths(rows).mean())

    def split(self, order: str, realization: int) -> list[Ints]:
        """Return the training, validation and test rows, from each person's ordered images."""
        ranked = {
            "name": np.arange(len(self.labels)),
            "angle": np.argsort(-self.frontality, kind="stable"),
            "random": np.random.RandomState(realization).permutation(len(self.labels)),
        }[order]
        people = [ranked[self.labels[ranked] == label] for label in np.unique(self.labels)]
        return [np.concatenate([rows[part] for rows in people]) for part in PARTS]

    def scored(self, variant: Variant, realization: int) -> Scored:
        """Return the validation and the test scores of the three members."""
        features = self.features(variant.scaling, realization)
        train, validation, test = self.split(variant.order, realization)
        candidates = ["ridge:eps=0.001", f"lasso:eps={variant.eps}", "nsc"]

        def validation_scores(rows: Ints) -> ValidationScores:
            scores = crdask.residuals(
                features[train], self.labels[train], features[rows], candidates
            )
            return ValidationScores(scores, self.labels[rows], np.zeros_like(rows))

        return validation_scores(validation), validation_scores(test)


def accuracy(blend: Blend, test: ValidationScores) -> float:
    return float(100 * np.mean(blend.predict(test.scores) == test.labels))


def outcome(validation: ValidationScores, test: ValidationScores) -> list[float]:
    """Return each member's accuracy, then CRBoost's and its lasso weight in each domain."""
    figures = [accuracy(Blend.single(index, len(MEMBERS)), test) for index in range(len(MEMBERS))]
    for domain in ("scores", "shares"):
        blend = CRBoost.model_validate({"domain": domain}).learn(validation, MEMBERS)
        figures += [accuracy(blend, test), blend.weights[1]]
    return figures


def diagnosis(draws: list[Scored]) -> Iterator[str]:
    """Yield lines on each member's margins, and on the paper's own weights on our residuals."""
    for domain in ("scores", "shares"):
        gaps = np.array([margins(in_domain(v.scores, domain), v.labels) for v, _ in draws])
        merits = (-gaps.mean(axis=2) / np.abs(gaps).max(axis=2)).mean(axis=0)
        for member, merit, margin in zip(MEMBERS, merits, gaps.swapaxes(0, 1), strict=True):
            yield (
                f"{domain}, {member.name}: |ε/b| {merit:.3f}; mean margin "
                f"{-margin[margin < 0].mean():.2g} when right and "
                f"{margin[margin > 0].mean():.2g} when wrong"
            )
    for name, weights in PUBLISHED_WEIGHTS.items():
        mean = np.mean([accuracy(Blend(np.array(weights)), test) for _, test in draws])
        yield f"The paper's {name} weights on our residuals: {mean:.1f}"


@click.command(help=__doc__)
@click.option("--data-dir", required=True, type=Path, help="The folder that holds CroppedYale/.")
def main(data_dir: Path) -> None:
    if not (data_dir / "CroppedYale").is_dir():
        raise click.ClickException(f"{data_dir} has no folder CroppedYale")
    faces = Faces(data_dir / "CroppedYale")
    rows = [["", "ridge", "lasso", "nsc", "crboost", "on lasso", "with shares", "on lasso"]]
    for name, variant in VARIANTS.items():
        draws = [faces.scored(variant, realization) for realization in range(N_REALIZATIONS)]
        means = np.mean([outcome(*draw) for draw in draws], axis=0)
        digits = [2 if column == "on lasso" else 1 for column in rows[0][1:]]
        rows.append([name, *(f"{mean:.{n}f}" for mean, n in zip(means, digits, strict=True))])
        if variant == Variant():
            click.echo("\n".join(diagnosis(draws)) + "\n")
    click.echo("\n".join(aligned(rows)))


if __name__ == "__main__":
    launch(main)
