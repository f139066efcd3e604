"""Prints what the importable Truecast offers, as JSON. It runs on the release's source too."""

import importlib
import inspect
import json

import typer.main
from pydantic.json_schema import GenerateJsonSchema

import truecast
from truecast.api.app import _DIALECTS
from truecast.api.fields import base
from truecast.cli.main import app


def python_names():
    """Each public name with its members, and each callable member with its parameters."""
    instances = {
        "Constraint": truecast.Constraint.from_choices(["a"]),
        "ConstraintError": truecast.ConstraintError("reason"),
    }
    members = {
        f"{name}.{member}": getattr(instances[name], member)
        for name in truecast.__all__
        for member in dir(instances.get(name))
        if not member.startswith("_")
    }
    parameters = {
        name: [
            f"{each.name} {each.kind.name} {each.default!r}" for each in inspect.signature(value).parameters.values()
        ]
        for name, value in members.items()
        if inspect.ismethod(value)
    }
    return {name: [] for name in [*truecast.__all__, *members]} | parameters


def flags():
    """An argument is known by its position. A switch that is not given may read as False or as None."""
    return {
        f"{name} {spelling if option.param_type_name == 'option' else position}": {
            "default": repr(None if option.default is False else option.default),
            "variable": option.envvar,
            "required": option.required,
        }
        for name, command in typer.main.get_command(app).commands.items()
        for position, option in enumerate(command.params)
        for spelling in option.opts + option.secondary_opts
    }


class WithEveryDefault(GenerateJsonSchema):
    def get_default_value(self, schema):
        return schema["default_factory"]() if "default_factory" in schema else super().get_default_value(schema)


def request_fields():
    return {path: body.model_json_schema(schema_generator=WithEveryDefault) for path, body in _DIALECTS.items()}


def subclasses(model):
    return {inner for each in model.__subclasses__() for inner in (each, *subclasses(each))}


def tolerated_fields():
    """The request fields that have no effect, at any depth, and the values at which unsupported ones are accepted."""
    found = set()
    for part in subclasses(base.Tolerant):
        found |= set(part.ignored)
        found |= {f"{name}={value!r}" for name, (values, _) in part.unsupported.items() for value in values}
    return sorted(found)


def served_fields():
    return sorted({each.alias or name for part in subclasses(base.Lenient) for name, each in part.model_fields.items()})


def result_files():
    names = {"load": "BenchResult", "quality": "EvalResult", "sizing": "SizeResult"}
    return {
        name: getattr(importlib.import_module(f"truecast.measure.{package}.result"), name).model_json_schema()
        for package, name in names.items()
    }


if __name__ == "__main__":
    print(
        json.dumps(
            {
                part.__name__: part()
                for part in (python_names, flags, request_fields, tolerated_fields, served_fields, result_files)
            }
        )
    )
