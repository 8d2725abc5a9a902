"""Endpoints, regions and certificates. Every request goes to a small server on loopback."""

import os
import shutil
import ssl
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from crdask.errors import InputError, RunError
from crdask.files import open_folder, s3
from crdask.files.s3_settings import aws_variables, settings_of
from crdask.readers.files import File

KEYS = "aws_access_key_id = made-up\naws_secret_access_key = made-up"
PROFILES, OTHERS, OWN = (f"http://127.0.0.1:{port}" for port in (1, 2, 3))


class Bucket(BaseHTTPRequestHandler):
    """Every object holds `1`, for a request that is signed for the server's region."""

    def do_GET(self):
        is_here = f"/{self.server.region}/s3/" in self.headers.get("Authorization", "")
        success = 206 if "Range" in self.headers else 200
        self.send_response(success if is_here else self.server.refusal)
        self.send_header("Content-Range", "bytes 0-0/1")
        if self.server.names_region:
            self.send_header("x-amz-bucket-region", self.server.region)
        self.send_header("Content-Length", "1")
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(b"1")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def made_up_keys(tmp_path, monkeypatch):
    pytest.importorskip("obstore")
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setattr(s3, "RETRY_SECONDS", 0)


@pytest.fixture
def serve(monkeypatch):
    """The function starts a server, and points the environment to it."""

    def start(region="us-east-1", refusal=301, names_region=True, tls=None):
        server = running.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Bucket))
        server.region, server.refusal, server.names_region = region, refusal, names_region
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        else:
            monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
        scheme = "https" if tls else "http"
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"{scheme}://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        running.callback(server.shutdown)

    with ExitStack() as running:
        yield start


@pytest.fixture
def private_tls(tmp_path):
    """A server's context, with a certificate signed by the authority in `authority.pem`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for options in (
        "-subj /CN=lab -keyout authority.key -out authority.pem -addext keyUsage=keyCertSign",
        "-subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    return context


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"AWS_ENDPOINT_URL_STS": OTHERS}, PROFILES),
        ({"AWS_ENDPOINT_URL": ""}, PROFILES),
        ({"AWS_ENDPOINT_URL": OWN, "AWS_ENDPOINT_URL_STS": OTHERS}, OWN),
        ({"AWS_ENDPOINT_URL": OTHERS, "AWS_ENDPOINT_URL_S3": OWN}, OWN),
    ],
)
def test_only_a_variable_for_s3_replaces_the_profiles_endpoint(
    tmp_path, monkeypatch, variables, expected
):
    (tmp_path / "config").write_text(f"[profile lab]\n{KEYS}\nendpoint_url = {PROFILES}")
    for name, value in (variables | {"AWS_PROFILE": "lab"}).items():
        monkeypatch.setenv(name, value)
    settings = settings_of(aws_variables())
    assert (settings.endpoint, settings.is_plain_http) == (expected, expected == PROFILES)


@pytest.mark.parametrize("by_profile", [False, True])
def test_a_private_authority_is_trusted_once_its_bundle_is_named(
    serve, private_tls, tmp_path, monkeypatch, by_profile
):
    serve(tls=private_tls)
    with pytest.raises(RunError, match="unknown authority; set AWS_CA_BUNDLE"):
        open_folder("s3://lab").get("a")
    if by_profile:
        (tmp_path / "config").write_text(f"[profile lab]\nca_bundle = {tmp_path}/authority.pem")
        monkeypatch.setenv("AWS_PROFILE", "lab")
    else:
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    assert open_folder("s3://lab").get("a") == b"1"


def test_a_bundle_leaves_the_other_variables_in_force(serve, private_tls, tmp_path, monkeypatch):
    serve()  # which needs AWS_ALLOW_HTTP
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    monkeypatch.setenv("AWS_READ_TIMEOUT", "2m")
    assert open_folder("s3://lab").get("a") == b"1"
    assert s3.objects_below("s3://lab").client_options["read_timeout"] == "2m"


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), ("text", "holds none")])
def test_a_bundle_that_cannot_be_used_is_named(serve, tmp_path, monkeypatch, name, cause):
    serve()
    (tmp_path / "text").write_text("not a certificate")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / name))
    with pytest.raises(RunError, match=f"certificates from .*{name} .*{cause}.* AWS_CA_BUNDLE"):
        open_folder("s3://lab").get("a")


@pytest.mark.parametrize("refusal", [301, 400])
def test_the_region_of_a_bucket_that_is_elsewhere_is_named(serve, monkeypatch, refusal):
    serve(region="eu-north-1", refusal=refusal)
    advice = "in the region eu-north-1; set AWS_REGION=eu-north-1$"
    with pytest.raises(RunError, match=advice):
        open_folder("s3://lab/run").get("a")
    with pytest.raises(InputError, match=advice):
        File.at("s3://lab/a.csv").read()
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    assert open_folder("s3://lab/run").get("a") == File.at("s3://lab/a.csv").read() == b"1"


def test_a_redirect_that_names_no_region_is_still_explained(serve):
    serve(region="eu-north-1", names_region=False)
    with pytest.raises(RunError, match="in another region; set AWS_REGION"):
        open_folder("s3://lab").get("a")
