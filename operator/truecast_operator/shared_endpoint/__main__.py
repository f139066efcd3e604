"""python -m truecast_operator.shared_endpoint"""

import asyncio

from truecast import logs
from truecast.signals import exit_on_sigterm
from truecast_operator.forwarding.server import run_until_signalled
from truecast_operator.shared_endpoint.proxy import SharedEndpointSettings, serving

if __name__ == "__main__":
    exit_on_sigterm()
    logs.configure()
    settings = SharedEndpointSettings.from_environment()
    asyncio.run(run_until_signalled(serving(settings), settings))
