"""`unevaluatedProperties` and `unevaluatedItems`, for cases that know which of their parts were evaluated."""

import math
from dataclasses import replace

from truecast.constraints.regex.engine import matcher
from truecast.constraints.schema.cases import (
    IMPOSSIBLE,
    Arrays,
    Case,
    Evaluated,
    Objects,
    OtherKeys,
    both,
    demand,
    leaving,
)
from truecast.constraints.schema.nodes import Node

UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")


def with_unevaluated(case: Case, node: Node) -> Case:
    if isinstance(case, Objects) and "unevaluatedProperties" in node.keywords:
        return replace(_close_object(case, node), evaluated=Evaluated(everything=True))
    if isinstance(case, Arrays) and "unevaluatedItems" in node.keywords:
        return replace(_close_array(case, node), evaluated=math.inf)
    return case


def _close_object(case: Objects, node: Node) -> Objects:
    demands, pointer = demand(node.keywords["unevaluatedProperties"]), node.at("unevaluatedProperties")
    names, patterns, everything = case.evaluated
    if everything:
        return case
    if case.checked:  # a combinator that was left out may evaluate more
        return leaving(case, pointer)
    members = {
        name: own if name in names or any(matcher(pattern)(name) for pattern in patterns) else both(own, demands)
        for name, own in case.members.items()
    }
    others = OtherKeys(pointer, tuple((pattern, ()) for pattern in patterns), demands)
    invites = case.invites_others or demands is not IMPOSSIBLE
    return replace(case, members=members, others=(*case.others, others), invites_others=invites)


def _close_array(case: Arrays, node: Node) -> Arrays:
    demands = demand(node.keywords["unevaluatedItems"])
    if case.evaluated == math.inf:
        return case
    if case.checked or case.containing:
        return leaving(case, node.at("unevaluatedItems"))
    prefix = tuple(own if index < case.evaluated else both(own, demands) for index, own in enumerate(case.prefix))
    return replace(case, prefix=prefix, rest=both(case.rest, demands))
