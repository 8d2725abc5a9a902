import pytest

from crdask.outputs.subject_nouns import subject_noun
from crdask.outputs.wording import difference_in_words, fraction_in_words, share_in_words


@pytest.mark.parametrize(
    ("part", "whole", "share"),
    [
        (50, 72, "69%"),
        (71, 72, "99%"),
        (1_800, 2_007, "89.7%"),
        (9_871, 10_000, "98.71%"),
        (5_000, 5_000, "100%"),
    ],
)
def test_a_share_has_only_the_digits_that_its_samples_support(part, whole, share):
    assert fraction_in_words(part, whole) == f"{share} ({part:,} of {whole:,})"


def test_rounding_never_turns_a_share_into_all_or_none():
    shares = [share_in_words(share, 0) for share in (1, 0.9996, 0.004, 0)]
    assert shares == ["100%", "99.96%", "0.4%", "0%"]


def test_an_interval_that_excludes_zero_does_not_seem_to_reach_it():
    assert difference_in_words(0.04, (-0.003, 0.08), 90) == "+4 points (95% interval 0 to +8)"
    assert difference_in_words(0.04, (0.003, 0.08), 90).endswith("interval +0.3 to +8.0)")


@pytest.mark.parametrize(
    ("column", "plural"),
    [
        ("MouseID", "mice"),
        ("patient_id", "patients"),
        ("Person", "people"),
        ("Tree no.", "trees"),
        ("Maus", "subjects"),
        ("patients", "subjects"),
        ("id", "subjects"),
        (None, "subjects"),
    ],
)
def test_a_plural_is_looked_up_and_never_guessed(column, plural):
    assert subject_noun(column).counted(72) == f"72 {plural}"
