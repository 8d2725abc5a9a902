"""What the user asks of a split."""

from dataclasses import dataclass
from typing import Literal

from crdask.splitting.sample_index import Role

# A whole number is so many samples of each class, a float is that share of each class, and None is
# whatever the other roles leave.
Size = int | float | None
# The roles that one file must supply, with their sizes, in the order in which they take samples.
RoleSizes = dict[Role, Size]


@dataclass(frozen=True)
class SplitRecipe:
    """The options that, with a seed, decide every resample's split.

    The names of the fields are hashed into stored keys.

    Attributes
    ----------
    train, validation, test
        The `Size` of each set.
    order
        Whether samples are taken at random, or from the start of their file.
    folds
        If it is given, resample i tests on fold i mod `folds`. Each round of folds is a new draw.
    limit
        Only so many samples of each class, from the start of the training file, take part.
    gap
        In a scene, pixels of different roles or folds are more than so many pixels apart.
    most
        The training samples are thinned to so many, and so are the test samples if they are the
        default share.
    """

    train: Size = None
    validation: Size = None
    test: Size = None
    order: Literal["first", "random"] = "random"
    folds: int | None = None
    limit: int | None = None
    gap: int | None = None
    most: int | None = None
