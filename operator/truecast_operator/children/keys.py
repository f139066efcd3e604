"""The children that a model can have, each identified by its kind and its name."""

from typing import NamedTuple

from truecast_operator.kube import kinds
from truecast_operator.kube.kinds import Key, Kind, Object
from truecast_operator.names import TENANT_SECRET


class ChildKey(NamedTuple):
    kind: Kind
    name: str = "{model}"
    """A format string in which {model} stands for the model's name."""

    def of(self, model: Key) -> Key:
        return Key(model.namespace, self.name.format(model=model.name))


Children = dict[ChildKey, Object | None]
"""None marks a child that should not exist. One that is not listed is left as it is."""

CONFIG_MAP = ChildKey(kinds.CONFIG_MAP)
# No model has a dot in its name, so no other model's child can have this one.
HISTORY = ChildKey(kinds.CONFIG_MAP, "{model}.revisions")
RELEASE_CONFIG = ChildKey(kinds.CONFIG_MAP, "{model}-release")
SERVICE = ChildKey(kinds.SERVICE)
NETWORK_POLICY = ChildKey(kinds.NETWORK_POLICY)
DEPLOYMENT = ChildKey(kinds.DEPLOYMENT)
# Its controller makes a Service of the same name, so it cannot have the model's.
LEADER_WORKER_SET = ChildKey(kinds.LEADER_WORKER_SET, "{model}-nodes")
DISRUPTION_BUDGET = ChildKey(kinds.DISRUPTION_BUDGET)
HTTP_ROUTE = ChildKey(kinds.HTTP_ROUTE)
INFERENCE_POOL = ChildKey(kinds.INFERENCE_POOL)
BACKEND_TLS_POLICY = ChildKey(kinds.BACKEND_TLS_POLICY)
DIRECT_SERVICE = ChildKey(kinds.SERVICE, "{model}-direct")
ROUTER_CONFIG = ChildKey(kinds.CONFIG_MAP, "{model}-router")
ROUTER = ChildKey(kinds.DEPLOYMENT, "{model}-router")
ROUTER_BUDGET = ChildKey(kinds.DISRUPTION_BUDGET, "{model}-router")
POD_SERVICE = ChildKey(kinds.SERVICE, "{model}-pods")
ACTIVATOR = ChildKey(kinds.DEPLOYMENT, "{model}-activator")
ACTIVATOR_BUDGET = ChildKey(kinds.DISRUPTION_BUDGET, "{model}-activator")
HPA = ChildKey(kinds.HPA)
SCALED_OBJECT = ChildKey(kinds.SCALED_OBJECT)
POD_MONITOR = ChildKey(kinds.POD_MONITOR)
PROMETHEUS_RULE = ChildKey(kinds.PROMETHEUS_RULE)

WORKLOADS = (DEPLOYMENT, LEADER_WORKER_SET)
"""The children that can run a model's pods. A model has both only while it changes from one to the other."""

CHILDREN = (
    *(HISTORY, CONFIG_MAP, RELEASE_CONFIG, SERVICE, NETWORK_POLICY, *WORKLOADS, DISRUPTION_BUDGET),
    *(HTTP_ROUTE, INFERENCE_POOL, BACKEND_TLS_POLICY, DIRECT_SERVICE, ROUTER_CONFIG, ROUTER, ROUTER_BUDGET),
    *(POD_SERVICE, ACTIVATOR, ACTIVATOR_BUDGET, HPA, SCALED_OBJECT, POD_MONITOR, PROMETHEUS_RULE),
)
"""The children of one model, in the order in which they are applied. A workload follows what its pods need."""

EXIST_ONLY_WITH = {
    **dict.fromkeys((INFERENCE_POOL, BACKEND_TLS_POLICY), HTTP_ROUTE),
    **dict.fromkeys((ROUTER_CONFIG, ROUTER, ROUTER_BUDGET), DIRECT_SERVICE),
    ACTIVATOR_BUDGET: POD_SERVICE,
}
"""Each is created after another child and deleted before it, so a reconcile without that child need not read it."""

CHILD_KINDS = tuple(dict.fromkeys(child.kind for child in CHILDREN))

SECRET = ChildKey(kinds.SECRET, TENANT_SECRET)
"""All models of a namespace share this Secret."""

PODS = ChildKey(kinds.POD, "{model}-*")
"""The pods of the Deployments, which the operator only annotates."""

NEEDED_BY_PODS = (SECRET, HISTORY, CONFIG_MAP, RELEASE_CONFIG, SERVICE, NETWORK_POLICY, *WORKLOADS)
"""The workload is not created, and so takes no GPU, while one of these has a name conflict or cannot be written."""


def workload_key(nodes: int) -> ChildKey:
    return LEADER_WORKER_SET if nodes > 1 else DEPLOYMENT
