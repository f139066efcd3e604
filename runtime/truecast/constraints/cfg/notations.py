"""Reads a user's grammar in whichever notation it is written."""

from truecast.constraints.cfg.ebnf_parser import parse_ebnf
from truecast.constraints.cfg.lark_parser import is_lark, parse_lark
from truecast.constraints.cfg.rules import Grammar, Repeater, doubled


def parse_grammar(text: str, repeat: Repeater = doubled) -> Grammar:
    text = text.removeprefix("\ufeff")
    return (parse_lark if is_lark(text) else parse_ebnf)(text, repeat)
