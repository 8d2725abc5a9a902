"""The client for S3: obstore makes the requests, with the keys that AWS's own tools would use."""

import os
import re
import socket
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from crdask.errors import InputError, RunError

if TYPE_CHECKING:
    from obstore.store import S3Store

SILENCE_SECONDS = 20
RETRY_SECONDS = 30
# The server says nothing while it receives, so a large upload must be allowed a longer silence.
LARGE_UPLOAD_BYTES = 2**19
LARGE_UPLOAD_SECONDS = 600
# Keys are asked for again this often. botocore renews temporary ones ten minutes before their end.
KEY_SECONDS = 480

# The first line of obstore's message names a request; what befell it is among the details.
_CAUSES = {
    r"<Code>(\w+)</Code>": r"the server answered \1",
    r"Object at location (.*?) not found": r"\1 does not exist",
    r"status code: (\d+[\w ]*\w)": r"the server answered \1",
    r"kind: Timeout": "the connection timed out",
    r"ConnectionRefused": "the connection was refused",
    r"dns error": "the server's name is unknown",
}

Environment = frozenset[tuple[str, str]]


def objects_below(url: str, upload_bytes: int = 0) -> "S3Store":
    environment = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    silence = LARGE_UPLOAD_SECONDS if upload_bytes > LARGE_UPLOAD_BYTES else SILENCE_SECONDS
    try:
        return _connect(url, silence, environment)
    except ImportError:
        raise InputError(
            f"{url} needs crdask's s3 extra; run `pip install obstore botocore`"
        ) from None


def cause_of(error: BaseException) -> str:
    text = str(error)
    found = (m.expand(cause) for sign, cause in _CAUSES.items() if (m := re.search(sign, text)))
    return next(found, text.partition("\n")[0])


@lru_cache(maxsize=64)
def _connect(url: str, silence: float, environment: Environment) -> "S3Store":
    """Cached, as a client is slow to build; another environment gets a new one."""
    from obstore.store import S3Store

    # Not `from_url`, to which a # or a % in a folder's name is syntax.
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    # As keywords, since `client_options` would drop those that the environment gives.
    options: dict[str, Any] = {"timeout": "1d", "read_timeout": f"{silence}s"}
    options |= _profile(environment)
    given = dict(environment)
    unset = {name: value for name, value in options.items() if f"AWS_{name.upper()}" not in given}
    return S3Store(
        bucket,
        prefix=prefix or None,
        retry_config={
            "max_retries": 100,
            "retry_timeout": timedelta(seconds=RETRY_SECONDS),
            "backoff": {"max_backoff": timedelta(seconds=3)},
        },
        **unset,
    )


@lru_cache(maxsize=8)
def _profile(environment: Environment) -> dict[str, Any]:
    """What obstore does not read for itself: ~/.aws, with its roles, sign-ons and programs."""
    given = {name: value for name, value in environment if value}
    public = given.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")
    needs_keys = not public and "AWS_ACCESS_KEY_ID" not in given
    if not needs_keys and "AWS_PROFILE" not in given:
        return {}

    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session()
        options = _place(session, given)
        if needs_keys:
            options["credential_provider"] = _key_provider(session)
    except (BotoCoreError, ClientError, OSError, ValueError) as error:
        raise RunError(
            f"{socket.gethostname()} has no keys for S3 ({str(error).strip()}); give it "
            "AWS_PROFILE or AWS_ACCESS_KEY_ID, or AWS_SKIP_SIGNATURE=true for a public bucket"
        ) from None
    return options


def _place(session: Any, given: dict[str, str]) -> dict[str, Any]:
    """The profile's region and endpoint, where no variable names another."""
    profile, options = session.get_scoped_config(), dict[str, Any]()
    if region := session.get_config_variable("region"):
        options["region"] = region
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    endpoint = (profile | services.get("s3", {})).get("endpoint_url")
    if endpoint and not any(name.startswith("AWS_ENDPOINT") for name in given):
        options |= {"endpoint": endpoint, "allow_http": endpoint.startswith("http://")}
    return options


def _key_provider(session: Any) -> Callable[[], dict[str, Any]]:
    from botocore.exceptions import NoCredentialsError

    if (credentials := session.get_credentials()) is None:
        raise NoCredentialsError

    def provide() -> dict[str, Any]:
        keys = credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + timedelta(seconds=KEY_SECONDS),
        }

    provide()  # a lapsed sign-on shows only now, and obstore would bury its message
    return provide
