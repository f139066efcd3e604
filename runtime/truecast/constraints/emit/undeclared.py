"""Emits the members that an object's schema does not declare, and that the server drops from the reply.

If the grammar forbade them, a model that had begun `tax_amount` would have to finish it as `tax_rate`. They are limited
in number and size, because a small model may never stop writing them.
"""

import json
from functools import cache

from truecast.constraints.cfg.rules import Symbols
from truecast.constraints.emit.context import EmitContext, ValueWriter
from truecast.constraints.limits import MAX_UNDECLARED_DEPTH, MAX_UNDECLARED_ENTRIES
from truecast.constraints.schema.cases import Conjunction, Objects, Strings, conjunction_of
from truecast.constraints.schema.resolve import resolve


def undeclared_members(context: EmitContext, case: Objects, value: ValueWriter) -> Symbols:
    """Return the symbols for one or more of them, from after the first key's opening quote. Empty if none may come."""
    declared = context.shaping and context.shaping.declared.get(case)
    if not declared:
        return ()
    # The value of a misspelt key is kept, so it must not be cut short.
    conjunction = () if declared.has_omissible_container else _small_value()
    key = value.other_key(Strings(excluded=declared.names))
    member = context.builder.choice("undeclared", (key, *value.value_after(":", conjunction)))
    later = context.builder.choice("undeclared", (*value.next_key(), member))
    return (context.builder.choice("undeclared", (member, *value.repeat((later,), 0, MAX_UNDECLARED_ENTRIES - 1))),)


@cache
def _small_value() -> Conjunction:
    schema: dict[str, object] = {"type": ["string", "number", "boolean", "null"]}
    for _ in range(MAX_UNDECLARED_DEPTH):
        counts = dict.fromkeys(("maxItems", "maxProperties"), MAX_UNDECLARED_ENTRIES)
        schema = {"items": schema, "additionalProperties": schema, **counts}
    return conjunction_of(resolve(json.dumps(schema))[0])
