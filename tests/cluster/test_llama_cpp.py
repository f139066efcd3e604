"""Real llama.cpp in a pod, from `kubectl apply` to a valid answer."""

import json
import subprocess

from tests.cluster.support.client import content
from tests.cluster.support.cluster import ROOT, SCRIPTS
from tests.cluster.support.namespace import Model, arbitrary_user
from truecast.spec.documents import parse_documents


def test_the_example_serves_the_file_that_it_names_with_the_threads_of_its_cpu_limit(cluster, namespace, client):
    subprocess.run([SCRIPTS / "llama-cpp.sh", cluster.folder], check=True)
    namespace.enforce_pod_security("restricted")
    (resource,) = parse_documents((ROOT / "examples/local-cluster-llama-cpp.yaml").read_text())
    resource["spec"]["pod"]["securityContext"] = arbitrary_user()
    namespace.apply(resource)
    orders = Model(namespace, "orders")
    orders.wait("Ready", seconds=300)
    order = json.loads(content(client.chat(orders.url, "orders/order", "Buy 20 shares of NVDA.", temperature=0)))
    assert (list(order), order["action"]) == (["ticker", "shares", "action"], "BUY")
    assert '"threads": 1,' in namespace.kubectl("logs", "deploy/orders")
