"""A first look at a view, which tells its width and settles `--scale auto`."""

from dataclasses import dataclass, replace

from crdask.arrays import Array
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.model.spec import ModelSpec
from crdask.model.view_fitting import fit_view
from crdask.preprocessing.scaling import choose_scaling
from crdask.preprocessing.setting import Setting
from crdask.views.registry import RAW, NamedView


@dataclass(frozen=True, eq=False)
class ViewPreview:
    """Some training samples in a view.

    Attributes
    ----------
    view, n_features
    features : (n_samples, n_features)
        Empty if neither the width nor the scale depends on them.
    is_intensities
        Whether the features are the intensities of images.
    """

    view: NamedView
    n_features: int
    features: Array
    is_intensities: bool

    @classmethod
    def of(cls, view: NamedView, some: SampleSet, spec: ModelSpec) -> "ViewPreview":
        """Return a view's preview. The view is applied only if its width or its scale needs that.

        Parameters
        ----------
        view
        some
            Training samples from all over the set.
        spec
            Gives the seed, and the scale that was asked for.
        """
        if view.spelling in some.stored_features:
            features = some.stored_features[view.spelling]
            return cls(view, features.shape[1], features, is_intensities=False)
        width, features = view.view.n_features(some.schema), some.values[:0]
        if width is None or spec.settings[0].scale == view.view.scale == "auto":
            features = fit_view(view.view, some.values, some.schema, spec.seed)(some)
        is_intensities = view is RAW and kind_of(some.schema).is_intensities
        return cls(view, width or features.shape[1], features, is_intensities)

    def scaled(self, setting: Setting) -> tuple[Setting, str | None]:
        """Return the `setting` with its scale settled, and the reason if the samples decided it."""
        scale = self.view.view.scale if setting.scale == "auto" else setting.scale
        if scale != "auto":
            return replace(setting, scale=scale), None
        width = setting.dim or self.n_features
        scale, why = choose_scaling(self.features, width, self.is_intensities, setting.projection)
        return replace(setting, scale=scale), why
