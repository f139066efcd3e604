"""python -m truecast_operator.activator"""

import asyncio

from truecast import logs
from truecast.signals import exit_on_sigterm
from truecast_operator.activator.server import serving
from truecast_operator.activator.settings import ActivatorSettings
from truecast_operator.forwarding.server import run_until_signalled

if __name__ == "__main__":
    exit_on_sigterm()
    logs.configure()
    settings = ActivatorSettings.from_environment()
    asyncio.run(run_until_signalled(serving(settings), settings))
