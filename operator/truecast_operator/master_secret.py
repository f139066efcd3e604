"""Creates the chart's Secret if it does not exist. It runs before the operator, as an init container.

The chart cannot render it, because a tool that uses `helm template`, such as Argo CD, would get new keys every time.
"""

import asyncio
import secrets
import sys
from http import HTTPStatus

from truecast.signals import exit_on_sigterm
from truecast_operator.kube.api import Api, ApiError
from truecast_operator.kube.kinds import SECRET, Key

KEYS = ("master-key", "redis-password")
KEY_BYTES = 24


async def create_if_missing(api: Api, key: Key) -> None:
    """It has no owner, because running pods hold credentials derived from it, and those must outlast a reinstall."""
    secret = {
        "apiVersion": SECRET.api_version,
        "kind": SECRET.name,
        "metadata": key._asdict() | {"labels": {"app.kubernetes.io/name": "truecast"}},
        "stringData": {name: secrets.token_hex(KEY_BYTES) for name in KEYS},
    }
    try:
        await api.create(SECRET, secret)
    except ApiError as error:
        if error.code != HTTPStatus.CONFLICT:
            raise


async def main(key: Key) -> None:
    async with Api.connect() as api:
        await create_if_missing(api, key)


if __name__ == "__main__":
    exit_on_sigterm()
    try:
        asyncio.run(main(Key(*sys.argv[1:])))
    except ApiError as error:
        sys.exit(f"cannot create the Secret: {error}")
