"""The keys, region, endpoint and certificates that AWS's own tools would use for S3."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from os import environ
from pathlib import Path
from typing import Any

from crdask.errors import RunError

# Keys are asked for again this often. botocore renews temporary ones ten minutes before their end.
KEY_SECONDS = 480
# In order of precedence. Others, such as AWS_ENDPOINT_URL_STS, concern other services.
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")

Environment = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class S3Settings:
    """The settings from the AWS_* variables and the profile. None leaves a choice to obstore.

    Attributes
    ----------
    region, endpoint
        Where the requests go.
    is_plain_http
        Whether the profile names an http:// endpoint, which then needs no AWS_ALLOW_HTTP.
    ca_bundle
        The file of certificates to trust.
    keys
        A function that returns the profile's keys, if the variables hold none.
    """

    region: str | None
    endpoint: str | None
    is_plain_http: bool
    ca_bundle: Path | None
    keys: Callable[[], dict[str, Any]] | None


def aws_variables() -> Environment:
    """Return this process's AWS_* variables, apart from any that are empty."""
    return frozenset(item for item in environ.items() if item[0].startswith("AWS_") and item[1])


@lru_cache(maxsize=8)
def settings_of(environment: Environment) -> S3Settings:
    """Return the settings in `environment`, whose variables take precedence over ~/.aws."""
    variables = dict(environment)
    profile, keys = _profile(variables)
    variable_endpoint = next(
        (variables[name] for name in ENDPOINT_VARIABLES if name in variables), None
    )
    endpoint = variable_endpoint or profile.get("endpoint_url")
    bundle = variables.get("AWS_CA_BUNDLE") or profile.get("ca_bundle")
    return S3Settings(
        region=variables.get("AWS_REGION")
        or variables.get("AWS_DEFAULT_REGION")
        or profile.get("region"),
        endpoint=endpoint,
        is_plain_http=not variable_endpoint and (endpoint or "").startswith("http://"),
        ca_bundle=Path(bundle).expanduser() if bundle else None,
        keys=keys,
    )


def _profile(
    variables: dict[str, str],
) -> tuple[dict[str, Any], Callable[[], dict[str, Any]] | None]:
    """Return the profile's entries for S3, and its keys: from roles, sign-ons or programs too."""
    public = variables.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "on", "yes", "y")
    needs_keys = not public and "AWS_ACCESS_KEY_ID" not in variables
    if not needs_keys and "AWS_PROFILE" not in variables:
        return {}, None

    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = Session()
        profile = session.get_scoped_config()
        services = session.full_config.get("services", {}).get(profile.get("services"), {})
        keys = _key_provider(session) if needs_keys else None
        return profile | services.get("s3", {}), keys
    except (BotoCoreError, ClientError, OSError, ValueError) as error:
        raise RunError(
            f"{socket.gethostname()} has no keys for S3 ({str(error).strip()}); give it "
            "AWS_PROFILE or AWS_ACCESS_KEY_ID, or AWS_SKIP_SIGNATURE=true for a public bucket"
        ) from None


def _key_provider(session: Any) -> Callable[[], dict[str, Any]]:
    """Return the function that obstore calls for fresh keys from a botocore session."""
    from botocore.exceptions import NoCredentialsError

    credentials = session.get_credentials()
    if credentials is None:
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
