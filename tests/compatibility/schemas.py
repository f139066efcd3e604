"""Compares two versions of a JSON Schema, such as that of the CRD or of a request."""

import functools
import math
import re

from ruamel.yaml import YAML


def yaml_file(path):
    return lambda tree: YAML(typ="safe").load(tree / path)


def leaves(value, path=""):
    if isinstance(value, dict) and value:
        return {leaf: end for name, inner in value.items() for leaf, end in leaves(inner, f"{path}.{name}").items()}
    return {path: value}


def fields(schema, root=None, path=""):
    """Every field of a JSON Schema by its path, with references followed."""
    root = root or schema
    if "$ref" in schema:
        schema = functools.reduce(dict.get, schema["$ref"].split("/")[1:], root) | {"default": schema.get("default")}
    found = {path: schema}
    inner = [(f"{path}.{name}", each) for name, each in schema.get("properties", {}).items()]
    inner += [(f"{path}[]", schema[name]) for name in ("items", "additionalProperties") if name in schema]
    inner += [(f"{path}|{n}", each) for n, each in enumerate(schema.get("anyOf", schema.get("oneOf", ())))]
    for inner_path, each in inner:
        found |= fields(each, root, inner_path) if isinstance(each, dict) else {}
    return found


def breaks(old_schema, new_schema):
    """The ways in which the new schema refuses, drops or changes what the old one took, in any branch of a union."""
    branches, found = {}, []
    for path, new in fields(new_schema).items():
        branches.setdefault(re.sub(r"\|\d+", "", path), []).append(new)
    for path, old in fields(old_schema).items():
        changed = (changes(old, new) for new in branches.get(re.sub(r"\|\d+", "", path), ()))
        found += [f"{path} {change}" for change in min(changed, key=len, default=["is gone"])]
    return found


def changes(old, new):
    kept = {"type": old.get("type") == new.get("type"), "pattern": new.get("pattern") in (None, old.get("pattern"))}
    kept["additionalProperties"] = (
        new.get("additionalProperties") is not False or old.get("additionalProperties") is False
    )
    kept["default"] = leaves(old.get("default")).items() <= leaves(new.get("default")).items()
    before, now = ({each["const"]} if "const" in each else set(each.get("enum", ())) for each in (old, new))
    kept["enum"] = not now or (bool(before) and before <= now)
    kept["required"] = set(new.get("required", ())) <= set(old.get("required", ()))
    for name in ("minimum", "exclusiveMinimum", "minLength", "minItems"):
        kept[name] = new.get(name, -math.inf) <= old.get(name, -math.inf)
    for name in ("maximum", "exclusiveMaximum", "maxLength", "maxItems"):
        kept[name] = new.get(name, math.inf) >= old.get(name, math.inf)
    return [f"has another {name}" for name, is_kept in kept.items() if not is_kept]
