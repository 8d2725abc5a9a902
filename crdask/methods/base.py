"""What a method is, and the options that every method of representation composes with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from crdask.arrays import Floats, Ints
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.kernels import Kernel, KernelName, count_landmarks, in_kernel_space
from crdask.methods.relevance import IMPORTANCES
from crdask.methods.weights import ChannelWeights, Given, inverse_root, whitened

MAX_COVARIANCE = 4096
MAX_NEIGHBOURS = 1024

Scorer = Callable[[Queries], Floats]
Approach = Literal["subspace", "collaborative", "other"]


@dataclass(frozen=True)
class Shape:
    """What is known of a dictionary before it is built."""

    n_features: int
    class_sizes: tuple[int, ...]
    n_source_rows: int
    n_raw_features: int

    @property
    def n_atoms(self) -> int:
        return sum(self.class_sizes)

    @classmethod
    def of(cls, n_features: int, class_sizes: Ints) -> "Shape":
        """The shape of a dictionary that is its whole source, unprojected."""
        return cls(n_features, tuple(class_sizes.tolist()), int(class_sizes.sum()), n_features)


class Method(BaseModel):
    """A method with its options. The first line of a subclass's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    name: ClassVar[str]
    approach: ClassVar[Approach] = "other"
    by_column: ClassVar[bool] = False  # it treats each feature apart, whatever its options
    revision: ClassVar[int] = 1  # raise it when the method's numbers change

    def fit(self, dictionary: Dictionary) -> Scorer:
        """A picklable function from queries to (n_queries, n_classes) scores; the least wins."""
        raise NotImplementedError

    def unsupported_reason(self, shape: Shape) -> str | None:
        """Why the method makes no sense on such a dictionary, if it does not."""
        return None

    def width(self, shape: Shape) -> int:
        """Roughly how many numbers scoring one query holds at once."""
        return shape.n_atoms

    def footprint(self, shape: Shape) -> int:
        """Roughly how many numbers the fitted method holds, beside the dictionary."""
        return min(shape.n_atoms, self.width(shape)) * shape.n_features

    @property
    def needs_full(self) -> bool:
        return False

    @property
    def needs_atoms(self) -> bool:
        """Whether its scores depend on more than each class's size, mean and second moment."""
        return True

    @property
    def needs_columns(self) -> bool:
        """Whether its scores depend on more than the samples' inner products."""
        return self.by_column

    @property
    def given(self) -> list[Given]:
        return [value for _, value in self if isinstance(value, Given)]

    def identity(self) -> dict[str, Any]:
        """All that decides the scores. Options that are off are left out, so more can be added."""
        options = {
            key: value.digest if isinstance(value, Given) else value
            for key, value in self
            if value is not None
        }
        return {"name": self.name, "revision": self.revision, "options": options}


class Representation(Method):
    """A method that writes the query in terms of the atoms, under channel weights and a kernel."""

    linear: ClassVar[bool] = False  # its code is linear in the query, and treats all atoms alike

    omega: ChannelWeights | None = None
    kernel: KernelName | None = None
    gamma: PositiveFloat = 1.0
    degree: int = Field(2, ge=1, le=10)
    landmarks: PositiveInt | None = None
    neighbours: int | None = Field(None, ge=1, le=MAX_NEIGHBOURS)  # see `neighbours.Local`
    log: bool | None = None
    residual: Literal["features", "full"] = "features"

    @model_validator(mode="after")
    def _refuse_unused_options(self) -> Self:
        needs = {
            "gamma": ("rbf", "laplacian", "manhattan", "poly"),
            "degree": ("poly",),
            "landmarks": ("rbf", "laplacian", "manhattan", "poly", "linear"),
        }
        for option, kernels in needs.items():
            changed = getattr(self, option) != Representation.model_fields[option].default
            if changed and self.kernel not in kernels:
                raise ValueError(f"{option} needs kernel={' or '.join(kernels)}")
        if self.needs_full and self.kernel:
            raise ValueError("residual=full cannot be combined with a kernel")
        if self.neighbours and (self.needs_full or self.landmarks):
            raise ValueError("neighbours cannot be combined with landmarks or residual=full")
        if self.log and not (self.neighbours and self.approach == "subspace"):
            raise ValueError("log needs neighbours, and a subspace method such as nsc")
        if isinstance(self.omega, Given):
            inverse_root(self.omega.values)
        return self

    @property
    def needs_full(self) -> bool:
        return self.residual == "full"

    @property
    def needs_atoms(self) -> bool:
        by_relevance = isinstance(self.omega, str) and self.omega in IMPORTANCES
        return not self.linear or bool(self.kernel or self.neighbours or by_relevance)

    @property
    def needs_columns(self) -> bool:
        return self.by_column or self.omega is not None or self.kernel == "manhattan"

    def footprint(self, shape: Shape) -> int:
        if self.needs_full:
            return shape.n_atoms * shape.n_raw_features
        if self.kernel is None or self.approach == "subspace":
            return super().footprint(shape)
        return 2 * shape.n_atoms * count_landmarks(shape.n_atoms, self.landmarks)

    def unsupported_reason(self, shape: Shape) -> str | None:
        n_features = shape.n_raw_features if self.needs_full else shape.n_features
        if self.omega == "covariance" and n_features > MAX_COVARIANCE:
            return f"omega=covariance takes at most {MAX_COVARIANCE} features; use a --dim"
        for option, value in self:
            if not isinstance(value, Given):
                continue
            needed, what = (
                (shape.n_features, "features, after projection and scaling")
                if option == "omega"
                else (shape.n_source_rows, "rows in the training data")
            )
            if len(value.values) != needed:
                return f"{value.name} has size {len(value.values)} but there are {needed} {what}"
        return None

    def weighted(self, dictionary: Dictionary) -> Dictionary:
        return dictionary if self.omega is None else whitened(dictionary, self.omega)

    def fit_kernel(self, weighted: Dictionary) -> Kernel:
        return Kernel.fitted(weighted, self.kernel or "linear", self.gamma, self.degree)

    def space(self, dictionary: Dictionary) -> Dictionary:
        """The dictionary in coordinates where the method is its plain linear self."""
        weighted = self.weighted(dictionary)
        if self.kernel is None:
            return weighted
        return in_kernel_space(weighted, self.fit_kernel(weighted), self.landmarks)
