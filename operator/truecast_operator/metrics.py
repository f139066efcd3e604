"""The operator's own metrics."""

from prometheus_client import Counter, Gauge, Histogram

RECONCILES = Counter("truecast_operator_reconciles", "Finished reconciles.", ["outcome"])
RECONCILE_SECONDS = Histogram("truecast_operator_reconcile_duration_seconds", "Time taken by one reconcile.")
QUEUE_DEPTH = Gauge("truecast_operator_queue_depth", "Resources that are waiting for a reconcile.")
LEADER = Gauge("truecast_operator_leader", "1 on the replica that holds the Lease.")
MODELS = Gauge("truecast_operator_models", "StructuredModels that this replica knows about.")
API_REQUESTS = Counter(
    "truecast_operator_api_requests", "Requests to the Kubernetes API, excluding watches.", ["method", "kind", "code"]
)
SCHEMA_CHECKS = Counter("truecast_operator_schema_checks", "Declared schemas that were examined.", ["state"])
REDIS_ERRORS = Counter("truecast_operator_redis_errors", "Failed attempts to sync the bundled Redis's users.")
AUTOSCALER_HEALTHY = Gauge(
    "truecast_autoscaler_healthy",
    "1 while the built-in autoscaler can read a model's load and set its replicas.",
    ["namespace", "model"],
)
SHARED_ENDPOINT_READY = Gauge(
    "truecast_operator_shared_endpoint_ready_replicas", "Ready pods of a namespace's shared endpoint.", ["namespace"]
)
SHARED_ENDPOINT_CHECKSUM = Gauge(
    "truecast_operator_shared_endpoint_routes_checksum",
    "The checksum of the routes that a namespace's shared endpoint should have.",
    ["namespace"],
)

for outcome in ("success", "error"):
    RECONCILES.labels(outcome)
