"""Evaluates a rule with cel-python's interpreter, on an answer that may still be unfinished.

The library's values are replaced with plain JSON and exact decimals, and each step is counted. An error is raised, and
is not passed on as a value: the library's error values quote each other, so they double with each item of a list.
"""

import decimal
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

import lark
from celpy.celtypes import BoolType
from celpy.evaluation import Activation, CELEvalError, Evaluator

from truecast.constraints.cel.functions import ARITHMETIC, CHARACTERS_PER_STEP, FUNCTIONS, kind_of, number
from truecast.constraints.cel.parser import Tree, arguments, token_of
from truecast.constraints.limits import Budget

_STEPS_TO_START = 5

Field = tuple[int, str | int]
"""The id of an object or an array, and a key or an index in it."""


class Failure(NamedTuple):
    fields: list[Field]
    """Those that the rule had to read to fail."""

    error: str | None = None
    """Why it could not be evaluated. None if it is false."""


class _NoValueError(Exception):
    """An expression has no value. As in CEL, that is ignored if another operand decides `&&` or `||`."""


class _AbsentError(_NoValueError):
    """A field is absent or null."""


class _UnwrittenError(_NoValueError):
    """The model has not finished a value."""


class _InvalidError(_NoValueError):
    """An operation is not defined for its operands. The message never quotes them."""


def failure_of(rule: Tree, value: Any, budget: Budget, unfinished: Collection[int] = ()) -> Failure | None:
    """Return None if the rule holds, or needs a field that has no value. Raises TooComplexError.

    `unfinished` has the ids of the objects and arrays in `value` that may still grow.
    """
    budget.spend(_STEPS_TO_START)
    run = _Run(budget, unfinished)
    functions = {name: partial(_call, budget, name) for name in FUNCTIONS}
    try:
        with decimal.localcontext(ARITHMETIC):
            holds = _truth(_Evaluator(rule, Activation(functions=functions), run).evaluate({"self": value}))
    except _InvalidError as error:
        return Failure(run.fields, str(error))
    except _NoValueError:
        return None
    return None if holds else Failure(run.fields)


@dataclass
class _Run:
    budget: Budget
    unfinished: Collection[int]
    fields: list[Field] = field(default_factory=list)


class _Evaluator(Evaluator):
    def __init__(self, ast: Tree, activation: Activation, run: _Run) -> None:
        super().__init__(ast, activation)
        self._run = run

    def sub_evaluator(self, ast: Tree) -> "_Evaluator":
        self._run.budget.spend()
        return _Evaluator(ast, self.activation, self._run)

    def visit(self, tree: Tree) -> Any:
        if self._is_unfinished(value := self._even_unfinished(tree)):
            raise _UnwrittenError
        return value

    def _is_unfinished(self, value: Any) -> bool:
        """Until the answer is whole, any object may hold keys that the reply will leave out."""
        return id(value) in self._run.unfinished or (bool(self._run.unfinished) and isinstance(value, dict))

    def visit_children(self, tree: Tree) -> list[Any]:
        return [self.visit(each) if isinstance(each, lark.Tree) else each for each in tree.children]

    def _even_unfinished(self, tree: Tree) -> Any:
        value: Any = super().visit(tree)
        self._run.budget.spend(1 + len(value) // CHARACTERS_PER_STEP if isinstance(value, str) else 1)
        if isinstance(value, CELEvalError):
            raise _InvalidError("a literal is not valid")
        if isinstance(value, bool | BoolType):
            return BoolType(value)
        return number(value) if isinstance(value, int | float | decimal.Decimal) else value

    def literal(self, tree: Tree) -> Any:
        [token] = tree.children
        return number(token.value) if token.type == "FLOAT_LIT" else super().literal(tree)

    def member_dot(self, tree: Tree) -> Any:
        return self._member(self._even_unfinished(tree.children[0]), tree.children[1].value)

    def member_index(self, tree: Tree) -> Any:
        return self._member(self._even_unfinished(tree.children[0]), self.visit(tree.children[1]))

    def _member(self, container: Any, key: Any) -> Any:
        if container is None:
            raise _AbsentError
        match kind_of(container), kind_of(key):
            case "object", "string":
                is_there = key in container
            case "array", "number" if key == int(key):
                key = int(key)
                is_there = 0 <= key < len(container)
            case kinds:
                raise _InvalidError("a value of type {} has no member with that {}".format(*kinds))
        if not is_there and id(container) in self._run.unfinished:
            raise _UnwrittenError
        self._run.fields.append((id(container), key))
        if not is_there or container[key] is None:
            raise _AbsentError
        return container[key]

    def _is_present(self, tree: Tree) -> bool:
        try:
            return self._even_unfinished(tree) is not None
        except _AbsentError:
            return False

    def macro_has_eval(self, exprlist: Tree) -> BoolType:
        return BoolType(self._is_present(exprlist.children[0]))

    def relation(self, tree: Tree) -> Any:
        operator, right = tree.children
        if operator.data in ("relation_eq", "relation_ne"):
            for one, other in ((*operator.children, right), (right, *operator.children)):
                if token_of(other, "literal") == "null":
                    return self._is_present(one) == (operator.data == "relation_ne")
        return super().relation(tree)

    def expr(self, tree: Tree) -> Any:
        condition, then, otherwise = tree.children
        return self.visit(then if _truth(self.visit(condition)) else otherwise)

    def conditionaland(self, tree: Tree) -> Any:
        return self._first(False, (partial(self.visit, each) for each in tree.children))

    def conditionalor(self, tree: Tree) -> Any:
        return self._first(True, (partial(self.visit, each) for each in tree.children))

    def member_dot_arg(self, tree: Tree) -> Any:
        receiver, name = tree.children[:2]
        if name in FUNCTIONS:
            return _call(self._run.budget, name.value, *map(self.visit, [receiver, *arguments(tree)]))
        is_search = name in ("all", "exists")
        items = self._even_unfinished(receiver) if is_search else self.visit(receiver)
        if kind_of(items) not in ("array", "object"):
            raise _InvalidError(f"`{name}` is not defined for a {kind_of(items)}")
        body = self.build_macro_eval(tree)
        if name == "map":
            return list(map(body, items))
        if is_search:
            return self._search(name == "exists", body, items)
        kept = [item for item in items if _truth(body(item))]
        return kept if name == "filter" else len(kept) == 1

    def _search(self, decisive: bool, body: Callable[[Any], Any], items: Any) -> bool:
        """One item can decide this before its list has ended. All but the last two have had their turn by then."""
        if not self._is_unfinished(items):
            return self._first(decisive, (partial(body, item) for item in items))
        latest = items[-2:] if isinstance(items, list) else []
        return self._first(decisive, [*(partial(body, item) for item in latest), _unwritten])

    def _first(self, decisive: bool, operands: Iterable[Callable[[], Any]]) -> bool:
        """`&&` and `all` look for a false operand, and `||` and `exists` for a true one. Only its fields count."""
        fields, errors = self._run.fields, dict[type, _NoValueError]()
        start = len(fields)
        for operand in operands:
            own = len(fields)
            try:
                if _truth(operand()) == decisive:
                    del fields[start:own]
                    return decisive
            except _NoValueError as error:
                errors.setdefault(type(error), error)
        for kind in (_UnwrittenError, _InvalidError, _AbsentError):
            if kind in errors:
                raise errors[kind]
        return not decisive


def _unwritten() -> NoReturn:
    raise _UnwrittenError


def _truth(value: Any) -> bool:
    if not isinstance(value, BoolType):
        raise _InvalidError(f"a value of type {kind_of(value)} is neither true nor false")
    return bool(value)


def _call(budget: Budget, name: str, *values: Any) -> Any:
    function, kinds = FUNCTIONS[name], list(map(kind_of, values))
    if " ".join(kinds) not in function.signatures:
        if "null" in kinds:
            raise _AbsentError
        raise _InvalidError(f"`{name.strip('_')}` is not defined for {' and '.join(kinds)}")
    try:
        return function.run(budget, *values) if function.takes_budget else function.run(*values)
    except (ArithmeticError, TypeError, ValueError):
        if kinds == ["array"] and any(item is None for item in values[0]):
            raise _AbsentError from None
        raise _InvalidError(f"`{name.strip('_')}` is not defined for these values") from None
