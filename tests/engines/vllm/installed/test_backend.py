"""The plug-in's grammar, called as vLLM's scheduler calls it when it speculates."""

import functools

import pytest
import xgrammar
from vllm.v1 import structured_output

from tests.grammars.support import VOCABULARY, compile_here
from truecast import Constraint
from truecast.engines.hook.folder import HookFolder
from truecast.engines.hook.reporter import Reporter
from truecast.engines.hook.ticket import Ticket
from truecast.engines.vllm import backend
from truecast.grammars import matcher

END = 256


@pytest.fixture
def folder(tmp_path):
    folder = HookFolder(tmp_path)
    folder.create()
    folder.write_vocabulary("scope", VOCABULARY)
    return folder


@pytest.fixture(params=["xgrammar", "llguidance"])
def grammar_of(folder, request):
    def grammar_of(ebnf):
        compiled = compile_here(VOCABULARY, Constraint.from_ebnf(ebnf, backend=request.param).grammar, request.param)
        folder.write_grammar(compiled.key, compiled.compressed)
        return backend.Backend(folder, "scope", Reporter(folder)).compile_grammar(
            None, Ticket.of("mine", compiled).attach("")
        )

    return grammar_of


def legal(grammar):
    bitmask = xgrammar.allocate_token_bitmask(2, 258)
    grammar.fill_bitmask(bitmask, 1)
    return [token for token in range(258) if int(bitmask[1, token // 32]) >> token % 32 & 1]


def test_drafts_are_tried_and_taken_back(grammar_of):
    grammar = grammar_of('root ::= "abc"')
    assert grammar.validate_tokens(list(b"abx")) == list(b"ab")
    assert grammar.accept_tokens("", list(b"ab"))
    grammar.rollback(2)
    assert legal(grammar) == list(b"a")


def test_rejected_tokens_change_nothing(grammar_of):
    grammar = grammar_of('root ::= "abc"')
    assert not grammar.accept_tokens("", list(b"ax"))
    assert legal(grammar) == list(b"a")


def test_tokens_after_the_end_are_passed_over_and_the_end_can_be_taken_back(grammar_of):
    grammar = grammar_of('root ::= "a"')
    assert grammar.validate_tokens([*b"a", END]) == list(b"a")
    assert grammar.accept_tokens("", [*b"a", END, *b"b"]) and grammar.is_terminated()
    grammar.rollback(1)
    assert not grammar.is_terminated() and legal(grammar) == [END]


def test_a_slow_grammar_fails_at_its_next_sampled_token_and_never_at_a_draft(grammar_of, folder, monkeypatch):
    grammar = grammar_of('root ::= "a"*')
    monkeypatch.setattr(matcher, "MAX_MASK_SECONDS", -1)
    legal(grammar)
    assert legal(grammar) == [END]
    assert grammar.accept_tokens("", list(b"a")) and grammar.validate_tokens(list(b"a")) == []
    assert not grammar.accept_tokens("", [END])
    assert folder.read_reports()[0].mask_faults == {"mine": "TOO_SLOW"}


def test_a_release_that_has_moved_its_backend_is_noticed(folder, monkeypatch):
    install = functools.partial(backend.install, folder, "scope", Reporter(folder))
    monkeypatch.delattr(structured_output, "XgrammarBackend")
    with pytest.raises(AttributeError, match="XgrammarBackend"):
        install()
