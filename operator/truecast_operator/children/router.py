"""The Deployment of a model's router, and the ConfigMap of its configuration."""

from truecast.spec.access import Router
from truecast_operator.children.haproxy import MEMORY_BYTES, RouterConfig
from truecast_operator.children.keys import ROUTER, ROUTER_BUDGET, ROUTER_CONFIG
from truecast_operator.children.model import Model, child, pod_selector
from truecast_operator.children.networking import wanted_scheme
from truecast_operator.children.pod import SHUTDOWN_DELAY_SECONDS
from truecast_operator.children.proxy import (
    inherited_fields,
    longest_wait_seconds,
    models_proxy,
    proxy_pod,
    restricted,
)
from truecast_operator.children.volumes import Volume, access_volumes
from truecast_operator.children.workload import one_at_a_time
from truecast_operator.kube.kinds import Object
from truecast_operator.names import ROUTER_COMPONENT
from truecast_operator.settings import Settings

CONFIG_FOLDER = "/etc/truecast/router"
CONFIG_FILE = "haproxy.cfg"
RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": f"{MEMORY_BYTES >> 30}Gi"}}

# Starts HAProxy again whenever one of the files in its arguments changes. The old process finishes its requests.
# The image's stop signal is USR1. In a container, `kill -0 -1` succeeds while any other process is left.
SUPERVISOR = f"""
trap 'stopping=1' TERM USR1
until [ -n "$stopping" ]; do
  state=$(cat "$@" | cksum)
  if [ "$state" != "$loaded" ]; then
    haproxy -D -f "$1" -p "$TMPDIR/pid" ${{loaded:+-x "$TMPDIR/socket" -sf $(cat "$TMPDIR/pid")}} 3>&1 &&
      loaded=$state
  fi
  sleep 0.5
done
[ -n "$loaded" ] || exit 0
sleep {SHUTDOWN_DELAY_SECONDS}
kill -USR1 $(cat "$TMPDIR/pid")
while kill -0 -1 2>/dev/null; do sleep 0.5; done
"""


def router_config(model: Model, config: RouterConfig) -> Object:
    return child(ROUTER_CONFIG, model, ROUTER_COMPONENT, data={CONFIG_FILE: config.text})


def router(model: Model, spec: Router, settings: Settings) -> Object:
    certificates = [volume for volume in access_volumes(model) if volume.name == "tls"]
    mounted = [
        Volume("config", CONFIG_FOLDER, {"configMap": {"name": ROUTER_CONFIG.of(model.key).name}}),
        Volume("tmp", "/tmp", {"emptyDir": {}}, writable=True, variables={"TMPDIR": "/tmp"}),
        *certificates,
    ]
    files = [f"{CONFIG_FOLDER}/{CONFIG_FILE}", *(f"{volume.path}/tls.crt" for volume in certificates)]
    command = ["sh", "-c", SUPERVISOR, ROUTER_COMPONENT, *files]
    pod = proxy_pod(
        {"name": ROUTER_COMPONENT, "image": settings.router.image, "command": command, "resources": RESOURCES},
        wanted_scheme(model),
        {},
        mounted,
        settings,
        securityContext=restricted(None if settings.platform_assigns_ids else settings.router.run_as_user),
        terminationGracePeriodSeconds=SHUTDOWN_DELAY_SECONDS + longest_wait_seconds(model),
        **inherited_fields(model),
    )
    deployment = models_proxy(model, ROUTER_COMPONENT, spec.replicas, pod)
    return child(ROUTER, model, ROUTER_COMPONENT, spec=deployment)


def router_budget(model: Model) -> Object:
    selector = pod_selector(model.key.name, ROUTER_COMPONENT)
    return child(ROUTER_BUDGET, model, ROUTER_COMPONENT, spec=one_at_a_time({"matchLabels": selector}))
