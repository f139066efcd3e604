"""The public `Constraint` class, and the entry point of the compiler."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, get_args

from truecast.constraints.emit import compile_schema
from truecast.constraints.options import Backend, BackendChoice, JsonStyle, KeyOrder, Options
from truecast.constraints.source import Source, read_choices, require_size
from truecast.constraints.text import compile_choices, compile_grammar, compile_regex
from truecast.constraints.translation import Translation
from truecast.constraints.validation import Validator, validator_for
from truecast.constraints.xgrammar.cost import Cost


def compile_source(source: Source, options: Options) -> Translation:
    """Raises ConstraintError."""
    require_size(source)
    match source.kind:
        case "json_schema":
            return compile_schema(source.text, options)
        case "regex":
            return compile_regex(source.text, options)
        case "choices":
            return compile_choices(read_choices(source.text), options)
        case "ebnf":
            return compile_grammar(source.text, options)


@dataclass(frozen=True)
class Constraint:
    """A compiled constraint on an answer. The same input always gives the same grammar.

    Each `from_` method raises ConstraintError if the constraint cannot be enforced. Its `backend` is "xgrammar",
    "llguidance", or "auto" to let the compiler choose. With `thorough`, XGrammar may take longer to
    compile, and so leaves less to the validator.
    """

    source: Source
    grammar: str = field(repr=False)
    """The text that the backend takes: EBNF for XGrammar, and Lark for llguidance.LLMatcher."""
    checked: tuple[str, ...]
    """JSON pointers of the keywords that only the validator enforces. It is empty when the grammar is exact."""
    cost: Cost = field(repr=False)
    backend: Backend = "xgrammar"

    @classmethod
    def from_source(
        cls,
        source: Source,
        *,
        extra_keys: bool = False,
        thorough: bool = False,
        backend: BackendChoice = "xgrammar",
        key_order: KeyOrder | None = None,
        indentation: bool = True,
        rewritten: bool = False,
    ) -> Self:
        """With `rewritten`, it is the server's grammar, whose texts are valid only in their plain form."""
        key_order = key_order or ("schema" if backend == "xgrammar" else "required")
        for name, value, allowed in (("backend", backend, BackendChoice), ("key_order", key_order, KeyOrder)):
            if value not in get_args(allowed):
                raise ValueError(f"{name} must be one of {', '.join(get_args(allowed))}, not {value!r}")
        translation = compile_source(
            source, Options(backend, JsonStyle(key_order, indentation, rewritten), extra_keys, thorough)
        )
        return cls(source, translation.text, translation.checked, translation.cost, translation.backend)

    @classmethod
    def from_json_schema(
        cls,
        schema: object,
        extra_keys: bool = False,
        thorough: bool = False,
        *,
        backend: BackendChoice = "xgrammar",
        key_order: KeyOrder | None = None,
        indentation: bool = True,
    ) -> Self:
        """`schema` is a mapping, a boolean, or JSON text.

        With `extra_keys`, objects may have any key that the schema permits, not only those that it asks for.
        `key_order` is "schema" by default for the backend "xgrammar", and otherwise "required".
        """
        source = Source("json_schema", schema) if isinstance(schema, str) else Source.json_schema(schema)
        return cls.from_source(
            source,
            extra_keys=extra_keys,
            thorough=thorough,
            backend=backend,
            key_order=key_order,
            indentation=indentation,
        )

    @classmethod
    def from_regex(cls, pattern: str, thorough: bool = False, *, backend: BackendChoice = "xgrammar") -> Self:
        """Compile a regular expression, which the whole answer must match."""
        return cls.from_source(Source("regex", pattern), thorough=thorough, backend=backend)

    @classmethod
    def from_choices(cls, choices: Sequence[str], *, backend: BackendChoice = "xgrammar") -> Self:
        return cls.from_source(Source.choices(choices), backend=backend)

    @classmethod
    def from_ebnf(cls, grammar: str, thorough: bool = False, *, backend: BackendChoice = "xgrammar") -> Self:
        return cls.from_source(Source("ebnf", grammar), thorough=thorough, backend=backend)

    @classmethod
    def from_lark(cls, grammar: str, thorough: bool = False, *, backend: BackendChoice = "xgrammar") -> Self:
        """Both notations are one kind of source, since a grammar's first rule shows which one it is in."""
        return cls.from_ebnf(grammar, thorough, backend=backend)

    @property
    def ebnf(self) -> str:
        """The grammar, if the backend is XGrammar."""
        if self.backend != "xgrammar":
            raise AttributeError('a grammar for llguidance is not EBNF; read `grammar`, or use backend="xgrammar"')
        return self.grammar

    def accepts(self, text: str) -> bool:
        """Return whether `text` is valid. The validator decides this, without using the compiled grammar."""
        return self.violation(text) is None

    def violation(self, text: str) -> str | None:
        """Return why the validator rejects `text`, or None if it is valid."""
        return self._validator.violation(text)

    @cached_property
    def _validator(self) -> Validator:
        return validator_for(self.source)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """A validator cannot be pickled."""
        return type(self), (self.source, self.grammar, self.checked, self.cost, self.backend)
