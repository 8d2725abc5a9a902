"""Connections to S3, through obstore, which takes its keys and endpoint from AWS_* variables."""

import os
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING

from crdask.errors import InputError

if TYPE_CHECKING:
    from obstore.store import S3Store


def objects_below(url: str) -> "S3Store":
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connect(url, settings)


@lru_cache(maxsize=64)
def _connect(url: str, _settings: frozenset[tuple[str, str]]) -> "S3Store":
    """Cached, as a client is slow to build; new settings get a new one."""
    try:
        from obstore.store import S3Store
    except ImportError:
        raise InputError(f"{url} needs crdask's s3 extra; run `pip install obstore`") from None
    return S3Store.from_url(
        url, retry_config={"max_retries": 6, "retry_timeout": timedelta(seconds=30)}
    )
