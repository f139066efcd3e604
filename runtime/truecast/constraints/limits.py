"""The main limits on a constraint.

They count work, never time, so a constraint compiles to the same grammar on every machine. Thresholds that tune a
single algorithm are defined next to it.
"""

import sys
from dataclasses import dataclass, replace

# A constraint that exceeds one of these is refused.
MAX_SOURCE_CHARACTERS = 2_000_000
MAX_DEPTH = 100
"""Levels of JSON nesting in a schema, of subschemas applied to one value, and of groups in an EBNF grammar.

Groups in a regex may nest a quarter as deep: see regex.parser.
"""
MAX_SUBSCHEMAS = 20_000
MAX_APPLIED_SUBSCHEMAS = 10_000
"""Subschemas that apply to one value, counting each way to reach them."""
MAX_NUMBER_DIGITS = 400
MAX_PATTERNS = 1_000
MAX_CONSTANTS = 10_000
"""Values of one `enum`, or choices."""
MAX_PATTERN_CHARACTERS = 10_000
MAX_REPEAT_COUNT = 1_000_000
MAX_RULES = 60_000
"""Rules of a grammar before it is simplified."""
MAX_GRAMMAR_STATES = 250_000
MAX_STATES_OF_A_CHOICE = 45_000
"""States of one `enum` of over 100,000 bytes, after its values have shared their beginnings and endings."""
MAX_COPIES = 3_500_000
"""Rules times states. XGrammar takes 250 bytes of memory for each while it serializes a grammar."""
MAX_DROPPED_KEYWORDS = 32
"""How many faulty keywords are dropped from the schema of a tool that is not strict, before all of it is."""
MAX_LARK_CHARACTERS = 4_000_000
"""The text of a grammar for llguidance."""
MAX_LARK_SYMBOLS = 65_000
"""Its rules and its uses of a terminal together, which llguidance numbers in 16 bits."""
MAX_SHORTEST_ANSWER_BYTES = 1_000_000
MAX_RULE_CHARACTERS = 20_000
"""The expressions of all the `x-rules` in a schema."""
MAX_RULE_MESSAGE_CHARACTERS = 1_000
MAX_RULE_DEPTH = 64
"""Levels in the syntax tree of one expression."""
MAX_RULE_LOOPS = 3
"""Macros such as `all` and `map` inside each other."""
MAX_RULE_PATTERN_BYTES = 1_000_000
MAX_SIMPLIFY_STEPS = 100_000
MAX_COMPILE_MS = 15_000
"""The estimated compile time that remains after every costly bound has been left to the validator."""

# A keyword that exceeds one of these is `checked`: only the validator enforces it.
MAX_AUTOMATON_STEPS = 100_000
MAX_AUTOMATON_STATES = 2_000
MAX_SCHEMA_AUTOMATON_STEPS = 400_000
MAX_NEGATION_STEPS = 30_000
"""Steps that all the `oneOf`, `not` and `if` keywords of one schema may take together."""
MAX_COUNTING_STATES = 400
"""States for counting the keys of one object, or the items of one array that match `contains`."""
MAX_UNROLLED_LENGTH = 300
MAX_COUNTED_ITEMS = 10_000
MAX_MEMBER_REQUIREMENTS = 3
"""Negated subschemas that require one object to have a member whose key they do not name."""
MAX_KEY_CLASSES = 32
"""Classes into which the `patternProperties` of one object divide its keys."""

MAX_TRACKED_ITEMS = 64
"""Keys of one object, or constants of one array with `uniqueItems`, that llguidance can keep from coming twice."""
MAX_COUNTED_RAW_LENGTH = 256
"""In a string that ends at a tag, llguidance searches as far as a count goes, at 0.1 ms for each character."""
MAX_COUNTED_LENGTH = 10_000
"""Characters of a string that llguidance counts. Its automaton grows with each one that an answer has."""
MAX_MIN_LENGTH_WITH_A_PATTERN = 1_000
MAX_EXPRESSION_DEPTH = 100
MAX_EXPRESSION_PARTS = 20_000
MAX_RULES_FOR_ALL_CASES = 20_000
"""Rules of a grammar for llguidance, above which fewer combinators are enforced."""
MAX_SYMBOLS_FOR_ALL_CASES = 60_000
"""The same for the symbols in those rules. llguidance makes rules of their parts, and numbers them in 16 bits."""

# These keep a number or whitespace from running away. A number may be longer if a bound needs that.
MAX_INTEGER_DIGITS = 100
MAX_FRACTION_DIGITS = 100
MAX_MANTISSA_DECIMALS = 40
MIN_EXPONENT = -324
MAX_EXPONENT = 308
"""The exponents are those of a double."""
MAX_DIGITS_OF_A_MULTIPLE = 20
MAX_DECIMALS_BEFORE_AN_EXPONENT = 6
"""In an integer or a multiple."""
MAX_LINE_BREAKS = 2
MAX_INDENT_SPACES = 64
MAX_INDENT_TABS = 16
MAX_GAP_LENGTH = 10
"""The whitespace between two tags of a tool call."""

# These keep the members that the server drops from running away.
MAX_UNDECLARED_MEMBERS = 3
"""After the first declared member of an object whose keys may move."""
MAX_UNDECLARED_IN_A_ROW = 2
"""Anywhere else."""
MAX_UNDECLARED_ENTRIES = 8
"""Of an array or an object that is the value of one."""
MAX_UNDECLARED_LENGTH = 64
"""Characters of its key, and of a string in its value."""
MAX_KEYS_TO_RESEMBLE = 256
"""The declared keys of one object that an undeclared member may begin like, or have a value for."""
MAX_SHAPE_STEPS = 200_000
"""For a schema that takes more, the grammar allows only the plain form."""

# If validation exceeds one of these, it stops and the answer counts as invalid.
MAX_ANSWER_NUMBER_DIGITS = 500
MAX_BACKTRACKS = 1_000_000
MAX_RULE_STEPS = 30_000
"""The work of all `x-rules` on one answer. A step is an operator, an operand, or an item that a function reads."""
MAX_EARLY_RULE_STEPS = 1_000
"""The same for one look at an unfinished answer. A rule that needs more waits until the answer is whole."""
MAX_RULE_DIGITS = 1_000
"""A rule's arithmetic rounds to this many digits, which in practice only a quotient has. It also bounds exponents."""
MAX_PARSE_STEPS = 1_000_000
PARSE_STEPS_PER_CHARACTER = 200

MAX_MATCHER_BYTES = 20_000_000
"""Memory for one pattern in the validator."""


@dataclass(frozen=True, slots=True)
class CostCeiling:
    """What a grammar may cost XGrammar, as xgrammar.cost estimates it, before bounds are left to the validator."""

    compile_ms: int
    load_ms: int
    copies: int
    """Rules times edges, which sets the memory that serializing takes."""
    branches: int
    """Cases into which combinators may split one value."""
    tracked_items: int
    """The most keys, or constants under `uniqueItems`, that it keeps from coming twice. Each subset needs a rule."""
    preferred_ms: int
    """If llguidance may be chosen, it gets the grammars that XGrammar would take longer than this to compile."""
    reserve: float = 0.25
    """The share of these times that bounds may use even in a grammar that is over the ceiling without them."""

    @property
    def preferred(self) -> "CostCeiling":
        return replace(self, compile_ms=self.preferred_ms, reserve=0)


QUICK = CostCeiling(compile_ms=1_500, load_ms=100, copies=3_000_000, branches=64, tracked_items=6, preferred_ms=150)
THOROUGH = CostCeiling(
    compile_ms=4_000, load_ms=100, copies=3_000_000, branches=256, tracked_items=8, preferred_ms=4_000
)
UNLIMITED = CostCeiling(sys.maxsize, sys.maxsize, sys.maxsize, branches=0, tracked_items=0, preferred_ms=0)


class TooComplexError(Exception):
    """A computation exceeded its budget. The caller falls back to something simpler, or refuses the constraint."""


class Budget:
    def __init__(self, steps: int) -> None:
        self.left = steps

    def spend(self, steps: int = 1) -> None:
        self.left -= steps
        if self.left < 0:
            raise TooComplexError
