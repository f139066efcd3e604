"""No schema hurts another request."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.support import api
from tests.support.orders import AN_ORDER
from truecast.engines.interface import UnusableGrammarError


def nested_one_of(depth):
    levels = {
        f"d{n}": {"oneOf": [{"$ref": f"#/$defs/d{n + 1}"}, {"type": "array", "items": {"$ref": f"#/$defs/d{n + 1}"}}]}
        for n in range(depth)
    }
    return {"$defs": levels | {f"d{depth}": {"type": "integer"}}, "$ref": "#/$defs/d0"}


COSTLY = {
    "nested oneOf": {"guided_json": nested_one_of(16)},
    "a huge bound": {"guided_json": {"type": "array", "items": {"type": "string", "maxLength": 10**9}}},
    "an exponential automaton": {"regex": "[ab]*a[ab]{40}"},
    "nested repeats": {"ebnf": 'root ::= (([^"]{1000}){1000}){1000}'},
    "a reference to itself": {"guided_json": {"$ref": "#"}},
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_constraint_is_served_or_refused_while_others_are_answered(server, name):
    server.engine.will_say(*[AN_ORDER] * 1000)
    with ThreadPoolExecutor(1) as pool:
        costly = pool.submit(api.post, server, max_tokens=8, **COSTLY[name])
        while True:
            assert api.ask(server, model="orders/order").content == AN_ORDER
            if wait([costly], timeout=0.1).done:
                break
    assert costly.result().status_code in (200, 400, 422)


@pytest.mark.parametrize(("fields", "later"), [({"regex": "unusable"}, 400), ({"model": "orders/order"}, 200)])
def test_a_grammar_that_the_engine_cannot_use_is_refused_for_a_while_unless_it_is_declared(server, fields, later):
    server.engine.failure = UnusableGrammarError("its masks are slow")
    assert api.refusal(api.post(server, **fields), 400)["code"] == "invalid_constraint"
    server.engine.failure = None
    assert api.post(server, **fields).status_code == later
