"""Reading the JSON of a constraint, with its numbers exact."""

import json
from decimal import Decimal
from typing import Any, NoReturn

from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_DEPTH


def too_deep() -> ConstraintError:
    return ConstraintError(f"the schema is nested more than {MAX_DEPTH} deep", hint="Move inner parts to `$defs`.")


def read_json(text: str) -> Any:
    try:
        document = json.loads(text, parse_float=Decimal, parse_constant=refuse_constant, object_pairs_hook=_members)
    except RecursionError:
        raise too_deep() from None
    except (ValueError, ArithmeticError) as error:
        raise ConstraintError(f"the constraint is not JSON: {error}") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        inner = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        level = [value for values in inner for value in values]
        if not level:
            return document
    raise too_deep()


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = next(key for (key, _), first in zip(pairs, [*members, None], strict=False) if key != first)
        raise ValueError(f"the key {json.dumps(repeated)} appears twice in one object")
    return members
