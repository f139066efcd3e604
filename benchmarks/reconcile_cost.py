"""The CPU time of a reconcile, by the number of models that share their namespace's endpoint.

The reconciler is real. The API server is the tests' simulation, whose own time is counted too.
"""

import asyncio
import json
import time
from statistics import median

import pytest

from benchmarks.stand_in import print_table
from tests.operator import simulation
from tests.operator.support import KEY
from truecast_operator.children.shared_routes import ROUTES_FILE
from truecast_operator.kube.kinds import CONFIG_MAP, STRUCTURED_MODEL
from truecast_operator.names import SHARED_ENDPOINT
from truecast_operator.reconcile.shared_endpoint import SharedEndpoints

SIZES = (5, 50, 500)
SAMPLES = 20


class Namespace(simulation.Simulation):
    """One model runs, and the others are copies of its resource."""

    others = "[]"

    async def find(self, kind, namespace, **query):
        found = await super().find(kind, namespace, **query)
        return [*found, *json.loads(self.others)] if kind is STRUCTURED_MODEL else found


async def milliseconds(work):
    async def once():
        started = time.process_time()
        await work()
        return time.process_time() - started

    return f"{median([await once() for _ in range(SAMPLES)]) * 1000:.1f} ms"


async def measure(size):
    with pytest.MonkeyPatch.context() as patches:
        world = Namespace(patches, sharedEndpoint=True)
        await world.settle()
        names = (f"model-{number}" for number in range(size - 1))
        copies = [
            world.resource | {"metadata": {"namespace": KEY.namespace, "name": name, "uid": name}} for name in names
        ]
        world.others = json.dumps(copies)
        shared = SharedEndpoints(world, world.settings, lambda _: None)
        patches.setattr(simulation, "SharedEndpoints", lambda *_: shared)  # or each reconcile would be a new leader's
        await world.settle(3)
        assert (
            world.objects[CONFIG_MAP, KEY._replace(name=SHARED_ENDPOINT)]["data"][ROUTES_FILE].count("http://") == size
        )
        return [await milliseconds(each) for each in (world.reconcile, lambda: shared.reconcile(KEY.namespace))]


def main():
    rows = [[size, *asyncio.run(measure(size))] for size in SIZES]
    print_table("CPU time", ["Models", "A model's reconcile", "The endpoint's reconcile"], *rows)


if __name__ == "__main__":
    main()
