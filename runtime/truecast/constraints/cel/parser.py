"""Reads the text of a rule as cel-python's syntax tree."""

import re
from functools import lru_cache
from typing import Any, TypeAlias

import lark
from celpy.celparser import CELParseError, CELParser

from truecast.constraints.errors import ConstraintError
from truecast.constraints.limits import MAX_RULE_DEPTH

Tree: TypeAlias = Any
"""A lark.Tree. Only its `data` says which of its children are trees and which are tokens."""

_LEVELS_OF_PRECEDENCE = frozenset(
    {"expr", "conditionalor", "conditionaland", "relation", "addition", "multiplication", "unary", "member"}
)
# The library's lexer takes exponential time to find that a string with many escapes has no end.
_LONG_STRING = r"""('{3}|"{3})(?:\\.|(?!\1)[^\\])*+\1"""
_STRING = r"""(?!'{3}|"{3})(['"])(?:\\.|(?!\2)[^\\\n])*+\2"""
_CLOSED_STRINGS = re.compile(f"""(?>//.*|{_LONG_STRING}|{_STRING}|[^'"])*""")


@lru_cache(maxsize=256)  # a schema is resolved several times
def parse(text: str) -> Tree:
    """Raises ConstraintError."""
    if not _CLOSED_STRINGS.fullmatch(text):
        raise ConstraintError("the rule is not CEL: a string has no closing quotation mark")
    try:
        return _flattened(CELParser().parse(text), 0)
    except CELParseError as error:
        place = f" from line {error.line}, column {error.column} on" if error.line else ""
        raise ConstraintError(f"the rule is not CEL{place}", hint="CEL writes `==`, `&&`, `||` and `!`.") from None


def _flattened(tree: Tree, depth: int) -> Tree:
    """Leave out the eight nodes that only wrap each operand. They would take most of the evaluator's time."""
    if depth > MAX_RULE_DEPTH:
        raise ConstraintError(f"the rule is nested more than {MAX_RULE_DEPTH} deep", hint="Split it.")
    while len(tree.children) == 1:
        [inner] = tree.children
        if tree.data in _LEVELS_OF_PRECEDENCE:
            tree = inner
        elif tree.data == "primary" and inner.data == "paren_expr":
            [tree] = inner.children
        else:
            break
    children = [_flattened(each, depth + 1) if isinstance(each, lark.Tree) else each for each in tree.children]
    return lark.Tree(tree.data, children, tree.meta)


def arguments(call: Tree) -> list[Tree]:
    """Those between the parentheses of a function or a method."""
    last = call.children[-1]
    return last.children if isinstance(last, lark.Tree) else []


def token_of(tree: Tree, kind: str) -> lark.Token | None:
    """The token, if the tree is only an "ident" or a "literal"."""
    is_one = tree.data == "primary" and tree.children[0].data == kind
    return tree.children[0].children[0] if is_one else None
