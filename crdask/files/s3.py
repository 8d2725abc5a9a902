"""The client for S3, which obstore provides, and plain words for its errors."""

import re
import socket
import ssl
from datetime import timedelta
from functools import lru_cache
from http.client import HTTPException
from typing import TYPE_CHECKING, Any
from urllib import request

from crdask.errors import InputError, RunError
from crdask.files.s3_settings import Environment, aws_variables, settings_of

if TYPE_CHECKING:
    from obstore.store import S3Store

SILENCE_SECONDS = 20
RETRY_SECONDS = 30
# The server says nothing while it receives, so a large upload must be allowed a longer silence.
LARGE_UPLOAD_BYTES = 2**19
LARGE_UPLOAD_SECONDS = 600
DEFAULT_REGION = "us-east-1"

# obstore reads these from AWS_* variables, but not once it is given any `client_options`.
_CLIENT_OPTIONS = """
    allow_http allow_invalid_certificates connect_timeout default_content_type http1_only
    http2_keep_alive_interval http2_keep_alive_timeout http2_keep_alive_while_idle http2_only
    pool_idle_timeout pool_max_idle_per_host proxy_ca_certificate proxy_excludes proxy_url
    randomize_addresses read_timeout timeout user_agent
"""
# The first line of obstore's message names a request; the cause is among the details.
_CAUSES = {
    r"<Code>(\w+)</Code>": r"the server answered \1",
    r"Object at location (.*?) not found": r"\1 does not exist",
    r"status code: (\d+[\w ]*\w)": r"the server answered \1",
    r"redirect without LOCATION": "the bucket is in another region; set AWS_REGION to it",
    r"UnknownIssuer": "the server's certificate is signed by an unknown authority; "
    "set AWS_CA_BUNDLE to the PEM file of that authority",
    r"kind: Timeout": "the connection timed out",
    r"ConnectionRefused": "the connection was refused",
    r"dns error": "the server's name is unknown",
}
# A request to the wrong region is sent away, or its signature is refused.
_MISDIRECTED = r"redirect without LOCATION|status code: (301|400)"


def objects_below(url: str, upload_bytes: int = 0) -> "S3Store":
    """Return obstore's client for the objects below the s3:// `url`.

    Its timeouts allow for an upload of `upload_bytes`.
    """
    silence = LARGE_UPLOAD_SECONDS if upload_bytes > LARGE_UPLOAD_BYTES else SILENCE_SECONDS
    try:
        return _connect(url, silence, aws_variables())
    except ImportError:
        raise InputError(
            f"{url} needs crdask's s3 extra; run `pip install obstore botocore`"
        ) from None


def cause_of(error: BaseException, url: str) -> str:
    """Return in a few words why obstore raised `error` for a request below `url`."""
    text = str(error)
    if re.search(_MISDIRECTED, text) and (region := _other_region(url)):
        return f"the bucket is in the region {region}; set AWS_REGION={region}"
    for pattern, cause in _CAUSES.items():
        if match := re.search(pattern, text):
            return match.expand(cause)
    return text.partition("\n")[0]


@lru_cache(maxsize=64)
def _connect(url: str, silence: float, environment: Environment) -> "S3Store":
    """Return a client, which is cached for each environment because it is slow to build."""
    from obstore.store import S3Store

    # Not `from_url`, to which a # or a % in a folder's name is syntax.
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    settings = settings_of(environment)
    location: dict[str, Any] = {"region": settings.region, "endpoint": settings.endpoint}
    return S3Store(
        bucket,
        prefix=prefix or None,
        credential_provider=settings.keys,  # type: ignore[arg-type]
        client_options=_client_options(silence, environment),
        retry_config={
            "max_retries": 100,
            "retry_timeout": timedelta(seconds=RETRY_SECONDS),
            "backoff": {"max_backoff": timedelta(seconds=3)},
        },
        **{name: value for name, value in location.items() if value},
    )


def _client_options(silence: float, environment: Environment) -> Any:
    """Return obstore's HTTP options: our timeouts, the AWS_* overrides and the certificates."""
    settings = settings_of(environment)
    variables = dict(environment)
    options: dict[str, Any] = {"timeout": "1d", "read_timeout": f"{silence}s"}
    if settings.is_plain_http:
        options["allow_http"] = True
    for name in _CLIENT_OPTIONS.split():
        if value := variables.get(f"AWS_{name.upper()}"):
            options[name] = value
    if bundle := settings.ca_bundle:
        try:
            ssl.create_default_context(cafile=bundle)  # whose errors are plainer than obstore's
            options["root_certificate"] = bundle.read_bytes()
        except OSError as error:
            cause = "it holds none" if isinstance(error, ssl.SSLError) else error.strerror
            raise RunError(
                f"{socket.gethostname()} cannot read certificates from {bundle} ({cause}); "
                "set AWS_CA_BUNDLE, or the profile's ca_bundle, to a PEM file"
            ) from None
    return options


def _other_region(url: str) -> str | None:
    """Return the bucket's region, if the server names another than the one that was asked for.

    The region is in a header of every answer about the bucket, even of a refusal, but obstore
    passes on no headers. So the bucket is asked once more, with no keys.
    """
    settings = settings_of(aws_variables())
    configured = settings.region or DEFAULT_REGION
    endpoint = (settings.endpoint or f"https://s3.{configured}.amazonaws.com").rstrip("/")
    bucket = url.removeprefix("s3://").partition("/")[0]
    tls_context = ssl.create_default_context(cafile=settings.ca_bundle)
    # With only these handlers, no redirect is followed and no status is an error.
    opener = request.OpenerDirector()
    opener.add_handler(request.ProxyHandler())
    opener.add_handler(request.HTTPHandler())
    opener.add_handler(request.HTTPSHandler(context=tls_context))
    try:
        head_request = request.Request(f"{endpoint}/{bucket}", method="HEAD")
        with opener.open(head_request, timeout=SILENCE_SECONDS) as answer:
            region: str | None = answer.headers.get("x-amz-bucket-region")
    except (OSError, HTTPException, ValueError):
        return None
    return region if region != configured else None
