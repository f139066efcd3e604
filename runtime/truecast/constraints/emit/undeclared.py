"""Emits the members that an object's schema does not declare, and that the server drops from the reply.

If the grammar forbade them, a model that had begun `tax_amount` would have to finish it as `tax_rate`. But a small
model that may write any key copies the schema or loops, and never gets to its answer. So they come only while the
object has a key to be pushed into, are few and small, and can open the object only if they begin like such a key.
"""

import json
import re
from functools import cache
from typing import NamedTuple

from truecast.constraints.cfg.rules import Symbols
from truecast.constraints.emit.context import EmitContext, ValueWriter
from truecast.constraints.limits import MAX_KEYS_TO_RESEMBLE, MAX_UNDECLARED_ENTRIES, MAX_UNDECLARED_IN_A_ROW
from truecast.constraints.schema.cases import Conjunction, Objects, conjunction_of
from truecast.constraints.schema.resolve import resolve

# Up to four letters of a key's first word.
_STEM = re.compile(r"[^\W_][^\W_A-Z]{1,3}|[^\W_]{1,4}")


class Undeclared(NamedTuple):
    """The symbols for one or more such members, from after the first key's opening quote. Empty if none may come."""

    first: Symbols = ()
    """Those that open the object."""
    in_a_row: Symbols = ()
    one: Symbols = ()


def undeclared_members(context: EmitContext, case: Objects, value: ValueWriter) -> Undeclared:
    declared, builder = context.shaping and context.shaping.declared.get(case), context.builder
    if not declared:
        return Undeclared()
    context.needs_llguidance = True  # XGrammar is slow to tell the keys apart, and cannot afford to count characters
    # The value of a misspelt key is kept, so it may be as large as that of the key that was meant.
    conjunctions = (_small_value(value.longest_undeclared), *declared.large_values[:MAX_KEYS_TO_RESEMBLE])
    rest = (builder.choice("undeclared", *dict.fromkeys(value.value_after(":", each) for each in conjunctions)),)
    member = builder.choice("undeclared", (value.undeclared_key(declared.names), *rest))
    more = value.repeat((builder.choice("undeclared", (*value.next_key(), member)),), 0, MAX_UNDECLARED_IN_A_ROW - 1)
    in_a_row = (builder.choice("undeclared", (member, *more)),)
    stems = tuple(dict.fromkeys(found[0] for found in map(_STEM.match, declared.omissible) if found))
    if not stems:
        return Undeclared((), in_a_row, (member,))
    key = value.undeclared_key(declared.names, stems[:MAX_KEYS_TO_RESEMBLE])
    return Undeclared((builder.choice("undeclared", (key, *rest, *more)),), in_a_row, (member,))


@cache
def _small_value(longest: int | None) -> Conjunction:
    length = {"maxLength": longest} if longest else {}
    scalar = {"type": ["string", "number", "boolean", "null"], **length}
    counts = dict.fromkeys(("maxItems", "maxProperties"), MAX_UNDECLARED_ENTRIES)
    schema = {"items": scalar, "additionalProperties": scalar, "propertyNames": length, **counts, **length}
    return conjunction_of(resolve(json.dumps(schema))[0])
