"""python -m truecast_operator"""

import asyncio
import logging
import os
import sys

from pydantic import ValidationError

from truecast import logs
from truecast_operator.control.controller import run
from truecast_operator.settings import Settings


def main() -> None:
    logs.configure()
    logging.getLogger("kopf").setLevel(logging.WARNING)  # below that, it logs every event
    try:
        settings = Settings.from_environment(os.environ)
    except ValidationError as error:
        sys.exit("; ".join(f"TRUECAST_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()))
    asyncio.run(run(settings))


if __name__ == "__main__":
    main()
