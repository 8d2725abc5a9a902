import pytest

from crdask.views import patches


@pytest.fixture(autouse=True)
def few_patches(monkeypatch):
    """The training sets are tiny, and filters are learned many times."""
    monkeypatch.setattr(patches, "SAMPLED_PATCHES", 600)
