"""The ConfigMap from which pods read their schemas while they run."""

from collections.abc import Iterable

from truecast.spec.schemas import DeclaredSchema, SchemaSet
from truecast_operator.children.model import Model, child
from truecast_operator.kube.kinds import CONFIG_MAP, Object

SCHEMAS_FILE = "schemas.json"
# The API server's limit on a ConfigMap.
MAX_BYTES = 1 << 20


def schemas_text(schemas: Iterable[DeclaredSchema]) -> str:
    return SchemaSet(schemas=tuple(schemas)).dump()


def config_map(model: Model, text: str) -> Object:
    return child(CONFIG_MAP, model, data={SCHEMAS_FILE: text})
