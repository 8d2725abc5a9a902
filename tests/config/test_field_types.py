"""Lists of numbers in one text."""

import pytest
from synthetic import subspace_data

import crdask
from crdask.config.job_file import load_job
from crdask.config.options import UpdateJob
from crdask.errors import InputError
from crdask.jobs.sweep import command

LISTS = {
    "dim": ("30,56,120", [30, 56, 120]),
    "train_per_class": ("5, 0.5", [5, 0.5]),
    "noise": ("0,0.1,-5dB", [0, 0.1, "-5dB"]),
    "bits": ("0,4", [0, 4]),
}


def test_a_list_means_the_repeated_flag_in_python_in_a_job_file_and_on_the_command_line(tmp_path):
    expected = load_job(None, {key: values for key, (_, values) in LISTS.items()})
    texts = {key: text for key, (text, _) in LISTS.items()}
    assert load_job(None, texts) == expected

    (tmp_path / "job.toml").write_text("\n".join(f'{key} = "{texts[key]}"' for key in texts))
    assert load_job(tmp_path / "job.toml", {}).model_copy(update={"data_dir": None}) == expected

    words = [f"--{key.replace('_', '-')}={text}" for key, text in texts.items()]
    typed = command.make_context("sweep", [*words, "--dim", "8"]).params
    job = load_job(None, {key: typed[key] for key in texts})
    assert job == expected.model_copy(update={"dim": (30, 56, 120, 8)})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"dim": "1,024"}, "write 1024"),
        ({"noise": "0,05"}, "0.05 for one number"),
        ({"dim": "30,"}, "no value after it"),
        ({"dim": "30,x"}, "dim must be a whole number, not 'x'"),
    ],
)
def test_a_comma_that_cannot_separate_two_numbers_is_refused(flags, message):
    with pytest.raises(InputError, match=message):
        load_job(None, flags)


def test_a_class_whose_name_has_a_comma_stays_whole():
    assert UpdateJob(remove="1,5").remove == ("1,5",)


def test_an_estimator_refuses_a_list_of_dimensions():
    with pytest.raises(InputError, match="takes one dim"):
        crdask.CRBoostClassifier(dim="4,6").fit(*subspace_data([5, 5]))
