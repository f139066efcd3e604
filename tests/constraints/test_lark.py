import re
from itertools import count

import pytest

from tests.constraints.enforcer import BACKENDS, Enforcer
from truecast import Constraint, ConstraintError
from truecast.constraints.llguidance import lexer

ARITHMETIC = """
// Sums and products.
?start: sum
?sum: product
    | sum "+" product   -> add
    | sum "-" product   -> subtract
?product: atom | product ("*" | "/") atom
?atom: NUMBER | NAME | "(" sum ")"

%import common.CNAME -> NAME
%import common (NUMBER, WS_INLINE)
%ignore WS_INLINE
"""


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("grammar", "valid", "invalid"),
    [
        (ARITHMETIC, " 1.5e3 * (x_1 - 2) ", "1 2"),
        (ARITHMETIC.replace("\n", "\r\n"), "a/b", "a//b"),
        ('\ufeffstart: "select"i " " [ "*" ] ID\nID.2: ("a".."c")~2..3', "SeLect *ab", "select abca"),
        ("start: my-item{2,} # llguidance's additions\nmy-item: /[a-z]\\/x/i", "A/xb/X", "a/x"),
        ('start: ESCAPED_STRING ("," ESCAPED_STRING)*\n%import common.ESCAPED_STRING', '"a\\"",""', '"a"b"'),
        ("start: TAG\nTAG: /<.*?>/", "<a>", "<a>b>"),
        ('%llguidance {}\nstart: C\nC: "/*" INNER "*/"\nINNER: /(.|\\n)*?/', "/* x */", "/* x */ */"),
        ('start: "<think>" /.*?/ "</think>"', "<think>hm</think>", "<think>hm"),
        ("start: /\\p{L}?x*y/ | /b.*?c|d+/", "dd", "aay"),
        ("start: C_COMMENT\n%import common.C_COMMENT", "/* a * b **/", "/* a */ b */"),
        ('start: "\\n\\u00e9\\"" | _NONE\n_NONE: /(?!no)[a-z]+/', '\né"', "none"),
        ('start: "a::=b" WORD "s"\nWORD: /[a-z]+/', "a::=bcats", "a::=bs"),
        ('start: "to " TOWN\nTOWN: /\\w+/', "to Köln", "to a b"),
        (
            'start: "BEGIN" LF line+ "END"\nline: ("+" | "-") /(.+)/ LF\n%import common.LF',
            "BEGIN\n+echo on\r\nEND",
            "BEGIN\n+a\nb\nEND",
        ),
        ("start: CNAME INT\n%import common (CNAME, INT)", "a1", "aé٣"),
    ],
)
def test_a_grammar_accepts_valid_text_and_rejects_invalid_text(backend, grammar, valid, invalid):
    constraint = Constraint.from_lark(grammar, backend=backend)
    enforcer = Enforcer(constraint.grammar)
    assert constraint.checked == ()
    assert constraint.accepts(valid) and enforcer.writes(valid)
    assert not constraint.accepts(invalid) and not enforcer.writes(invalid)


def test_keywords_names_and_comments_are_divided_into_terminals_with_little_work(monkeypatch):
    grammar = r"""
    start: ("route" NAME stops? ";" step* "end")*
    stops: "(" NAME ("," NAME)* ")"
    step: ("load" | "unload" | "wait") NAME ("," NAME)* ";" | NAME NAME "(" value ("," value)* ")" ";"
    value: NAME | "1st" | "2nd" | "(" value ")" | value ("&" | "|") value
    NAME: /[A-Za-z_][A-Za-z0-9_]*/ | /@\S+/
    %import common (WS, C_COMMENT)
    %ignore WS
    %ignore C_COMMENT
    %ignore /\/\/[^\n]*\n/
    """
    steps, derivative = count(1), lexer.derivative
    monkeypatch.setattr(lexer, "derivative", lambda *arguments: next(steps) and derivative(*arguments))
    enforcer = Enforcer(Constraint.from_lark(grammar, backend="llguidance").grammar)
    assert enforcer.writes("route north(a, @é ); load a; /* heavy */ van b(1st & a); end")
    assert next(steps) < 250_000


TEXTS = ["", *"aAéÉ字_1٣²-] \n\r\a\x1b\x1c\x85\u2028\ufeff😀", "aa", "aaa", "a é", "aé", "a\nb", "a\rb"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "regex",
    [
        *(r"/\w/", r"/\W/", r"/\d/", r"/[^\d]/", r"/\s/", r"/\S/", r"/[^\W\d_]/i", r"/(?a)\w/", r"/(?a:\d)|\s/"),
        *(r"/./", r"/./s", r"/(?s)[é]/i", r"/a\b.+/", r"/a$[\n\r]^b/m"),
        *(
            r"/[]a]/",
            r"/[^]a]/",
            r"/a{,2}/",
            r"/\U0001F600|\a/",
            r"/\033|[\034]/",
            r"/a(?#note)+/",
            r"/\N{HYPHEN-MINUS}/",
        ),
    ],
)
def test_a_regex_means_what_it_does_in_python(backend, regex):
    pattern, _, flags = regex[1:].rpartition("/")
    expected = set(filter(re.compile(f"(?{flags}){pattern}" if flags else pattern).fullmatch, TEXTS))
    constraint = Constraint.from_lark(f"start: {regex}", backend=backend)
    assert expected == set(filter(constraint.accepts, TEXTS)) == set(filter(Enforcer(constraint.grammar).writes, TEXTS))


@pytest.mark.parametrize(
    ("grammar", "reason"),
    [
        ('root: "a"', "no rule `start`"),
        ('start: "a"\nstart: "b"', "defined twice, at line 2"),
        ("start: WORD", "`WORD` is not defined, at line 1, column 8"),
        ('start: A\nA: "a" A', "cannot use `A`"),
        ('start: A\nA: b\nb: "b"', "cannot use `b`"),
        ("start: A\n%import .secrets.A", "only the module `common`"),
        ("start: A\n%import common.A", "has no terminal `A`"),
        ('start: %json {"type": "string"}', "`%json` is not supported"),
        ("start: text\ntext[lazy]: /.*end/", "unexpected"),
        ("start: /(a)\\1/", "backreference"),
        ('start: /\\d+(?=x)/ "x"', "beyond its own regex"),
        ("start: T40\nT0: /a/\n" + "".join(f"T{n + 1}: T{n} T{n}\n" for n in range(40)), "too large"),
        ("start: /(a/", "not closed.*at line 1, column 8"),
        ('start: "\\x"', "malformed escape"),
        ('start: "b".."a"', "range"),
        ('start: "a"~3..2', "in order"),
        ('start: ("a"', r"expected `\)`"),
        ('start: "a" start', "no text satisfies"),
        ("start: " + "(" * 200 + ")" * 200, "nested"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_grammar_is_refused(grammar, reason):
    with pytest.raises(ConstraintError, match=reason):
        Constraint.from_lark(grammar, backend="auto")
