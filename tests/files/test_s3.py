"""The client, against a real server behind a slow and failing link."""

import json
import time
from itertools import chain, repeat, takewhile

import numpy as np
import pytest

import crdask
from crdask.errors import InputError, RunError
from crdask.files import open_folder, s3

pytestmark = pytest.mark.slow
CONTENT = np.random.RandomState(0).bytes(2**20)


@pytest.fixture
def folder(bucket, proxy):
    return open_folder(bucket)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(s3, "RETRY_SECONDS", 2.5)


def test_a_download_may_take_longer_than_obstores_thirty_seconds(folder, proxy):
    folder.put("a", CONTENT)
    proxy.rate = len(CONTENT) / 31
    assert folder.get("a") == CONTENT
    assert [request.method for request in proxy.requests] == ["PUT", "GET"]


def test_an_upload_may_outlast_the_limit_on_silence(folder, proxy, impatient):
    proxy.rate = len(CONTENT) / 1.5
    folder.put("a", CONTENT)
    folder.put("b", iter([CONTENT]))
    assert len(proxy.requests) == 2
    assert folder.sizes() == dict.fromkeys("ab", len(CONTENT))


@pytest.mark.parametrize("fault", ["cut", "stalled", "silent"])
def test_a_download_that_breaks_is_taken_up_again(folder, proxy, impatient, fault):
    folder.put("a", CONTENT)
    proxy.faults = iter([fault])
    assert folder.get("a") == CONTENT
    with folder.open("a") as stream:
        proxy.faults = iter([fault])
        assert stream.read() == CONTENT
    assert [request.fault for request in proxy.requests].count(fault) == 2


@pytest.mark.parametrize(
    ("fault", "cause"), [("silent", "timed out"), ("stalled", "timed out"), ("busy", "SlowDown")]
)
def test_a_fault_that_lasts_ends_and_is_named(folder, proxy, impatient, fault, cause):
    folder.put("a", CONTENT)
    proxy.faults = repeat(fault)
    with pytest.raises(RunError, match=f"cannot use {folder} from .*{cause}"):
        folder.get("a")


@pytest.mark.parametrize("fault", ["busy", "unanswered"])
def test_every_kind_of_request_is_tried_again(folder, proxy, fault):
    proxy.faults = chain.from_iterable(repeat([fault, None]))
    folder.put("a", b"1")
    folder.put_new("b", b"22")
    assert (folder.children(), folder.sizes()) == (["a", "b"], {"a": 1, "b": 2})
    assert (folder.get("a"), folder.open("b").read()) == (b"1", b"22")
    folder.delete("a")
    assert not folder.is_file("a")


def test_a_server_that_is_busy_for_seconds_is_waited_for(folder, proxy):
    until = time.monotonic() + 7
    proxy.faults = takewhile(lambda _: time.monotonic() < until, repeat("busy"))
    folder.put("a", b"1")
    assert folder.get("a") == b"1"


def test_a_large_upload_survives_a_refused_part(folder, proxy):
    proxy.faults = iter([None, "busy"])
    folder.put("a", repeat(CONTENT, 11))
    assert "partNumber" in proxy.requests[1].path
    assert folder.get("a") == CONTENT * 11


def test_the_objects_that_mark_folders_are_no_files(bucket):
    console = pytest.importorskip("botocore.session").Session().create_client("s3")
    for key in ("", "a/", "a/empty", "b/"):
        console.put_object(Bucket="bucket", Key=f"{bucket.removeprefix('s3://bucket/')}/{key}")
    folder = open_folder(bucket)
    assert (folder.sizes(), folder.sizes("a")) == ({"a/empty": 0}, {"empty": 0})
    assert (folder.children(), folder.children("a")) == (["a", "b"], ["empty"])
    assert folder.children("b") == []


@pytest.fixture
def profiles(proxy, tmp_path, monkeypatch):
    """Leaves no keys, region or endpoint in the environment; the function writes ~/.aws/config."""
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "ENDPOINT_URL", "ALLOW_HTTP"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    # Should a profile's endpoint be overlooked, the request still goes to no other machine.
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    return lambda *lines: (tmp_path / "config").write_text("\n".join(lines))


KEYS = "aws_access_key_id = dummy\naws_secret_access_key = dummy"
WRONG_KEYS = KEYS.replace("dummy", "wrong")


@pytest.mark.parametrize("section", ["default", "profile lab"])
def test_a_profile_gives_keys_region_and_endpoint(folder, proxy, profiles, monkeypatch, section):
    place = f"region = eu-north-1\nendpoint_url = {proxy.url}"
    profiles("[profile other]", WRONG_KEYS, f"[{section}]", KEYS, place)
    if section != "default":
        monkeypatch.setenv("AWS_PROFILE", "lab")
    folder.put("a", b"1")
    assert "/eu-north-1/s3/" in proxy.requests[-1].headers["Authorization"]
    assert folder.get("a") == b"1"


def test_a_profile_may_name_an_endpoint_for_s3_alone(folder, proxy, profiles):
    general = f"endpoint_url = {proxy.url}/other\nservices = lab"
    profiles("[default]", KEYS, general, "[services lab]", "s3 =", f"  endpoint_url = {proxy.url}")
    folder.put("a", b"1")
    assert proxy.requests[-1].path.startswith("/bucket/")


def test_variables_come_before_the_profile(folder, proxy, profiles, s3_settings, monkeypatch):
    profiles("[profile lab]", WRONG_KEYS, "region = eu-north-1", f"endpoint_url = {proxy.url}")
    for name, value in (s3_settings | {"AWS_PROFILE": "lab"}).items():
        if name != "AWS_CONFIG_FILE":
            monkeypatch.setenv(name, value)
    folder.put("a", b"1")
    assert not proxy.requests


def test_temporary_keys_are_renewed(folder, proxy, profiles, tmp_path, monkeypatch):
    def issue(key):
        soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 60))
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": key, "Expiration": soon}
        (tmp_path / "keys.json").write_text(json.dumps(keys))

    monkeypatch.setattr("crdask.files.s3_settings.KEY_SECONDS", 0)
    profiles(
        "[default]", f"credential_process = cat {tmp_path}/keys.json", f"endpoint_url = {proxy.url}"
    )
    issue("lapsed")
    with pytest.raises(RunError, match="InvalidAccessKeyId"):
        folder.put("a", b"1")
    issue("dummy")
    folder.put("a", b"1")
    assert folder.get("a") == b"1"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("[default]", r"profile \(lab\) could not be found"),
        ("[profile lab]", "Unable to locate credentials"),
        ("[profile lab]\naws_access_key_id = dummy", "aws_secret_access_key"),
        ("[profile lab]\ncredential_process = false", "custom-process"),
        ("[profile lab", "Unable to parse config file"),
    ],
)
def test_a_profile_without_keys_is_named(bucket, proxy, profiles, monkeypatch, config, cause):
    profiles(config)
    monkeypatch.setenv("AWS_PROFILE", "lab")
    with pytest.raises(InputError, match=f"cannot be fetched: .* no keys for S3 .*{cause}"):
        crdask.sweep(train=f"{bucket}/a.csv")
    assert not proxy.requests


def test_a_public_bucket_needs_no_keys(folder, proxy, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    with pytest.raises(RunError, match="AccessDenied"):  # this bucket is not public
        folder.get("a")
    assert "Authorization" not in proxy.requests[-1].headers
