"""Labels, annotations and ports that several modules share."""

MANAGER = "truecast"
# The field manager that owns the replica count of an autoscaled model.
SCALER = "truecast-autoscaler"

MODEL_LABEL = "truecast.dev/model"
REVISION_LABEL = "truecast.dev/revision"
COMPONENT_LABEL = "app.kubernetes.io/component"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGED_SELECTOR = f"{MANAGED_BY_LABEL}={MANAGER}"

# Set by users on a StructuredModel. Any new value moves its pods to the chart's current runtime.
UPGRADE_ANNOTATION = "truecast.dev/upgrade"
# Set by users to "true", to leave a model out of the fleet's upgrades.
SKIP_UPGRADE_ANNOTATION = "truecast.dev/skip-upgrade"
# Set by users to the name of a revision under test. One releases it without its canary, and the other stops it.
PROMOTE_ANNOTATION = "truecast.dev/promote"
ABORT_ANNOTATION = "truecast.dev/abort"

# The name is the same in every namespace, so that RBAC can confine the operator to this one Secret.
TENANT_SECRET = "truecast-cache"

# The Service and the Deployment of the endpoint that the models of a namespace share.
SHARED_ENDPOINT = "truecast-models"

MODEL_COMPONENT = "model"
WORKER_COMPONENT = "worker"
ACTIVATOR_COMPONENT = "activator"
ROUTER_COMPONENT = "router"
SHARED_ENDPOINT_COMPONENT = "shared-endpoint"

API_PORT = 8000
ADMIN_PORT = 9090
