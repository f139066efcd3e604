"""Applies a CRD's defaults and CEL rules as the API server does. tests/cluster/test_resource.py asks the real one."""

import functools

import celpy
from celpy.celtypes import BoolType
from ruamel.yaml import YAML

from tests.support.release import ROOT

# Kubernetes' additions to CEL. An optional value is the value itself here, or null.
_FUNCTIONS = {
    "hasValue": lambda optional: BoolType(optional is not None),
    "value": lambda optional: optional,
    "isSorted": lambda items: BoolType(list(items) == sorted(items)),
}


@functools.cache
def schema_in(tree):
    crd = YAML(typ="safe").load(tree / "charts/truecast/files/structuredmodels.yaml")
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def refusals(resource, stored=None, tree=ROOT):
    """The messages of the rules that refuse a resource. With `stored`, it is an update of that one."""
    schema = schema_in(tree)
    return list(_broken_rules(schema, with_defaults(schema, resource), stored and with_defaults(schema, stored)))


def with_defaults(schema, value):
    if schema.get("type") == "number":
        return float(value)
    if isinstance(value, list) and "items" in schema:
        return [with_defaults(schema["items"], item) for item in value]
    if not isinstance(value, dict) or not (parts := schema.get("properties")):
        return value
    defaults = {name: part["default"] for name, part in parts.items() if "default" in part}
    return {name: with_defaults(parts.get(name, {}), inner) for name, inner in (defaults | value).items()}


@functools.cache
def _program(rule):
    cel = celpy.Environment()
    return cel.program(cel.compile(rule), functions=_FUNCTIONS)


def _broken_rules(schema, value, stored):
    for each in schema.get("x-kubernetes-validations", ()):
        variables = {"self": celpy.json_to_cel(value), "oldSelf": celpy.json_to_cel(stored)}
        if not _program(each["rule"]).evaluate(variables):
            yield each["message"]
    for name, part in schema.get("properties", {}).items():
        yield from _broken_rules(part, value[name], (stored or {}).get(name)) if name in value else ()
    for item in value if "items" in schema else ():
        yield from _broken_rules(schema["items"], item, None)
