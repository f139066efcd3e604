"""Reads numbers and dates as people write them, so that a label and an answer can be compared by what they mean."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple, Self

import regex
from dateutil import parser

from truecast.constraints.schema.nodes import leaves

_UNIT = r"\p{Sc}|%|[A-Z]{1,3}\p{Sc}|[A-Z]{2,3}"
_SIGN = r"(?P<sign>[-+\u2212])?"
_AMOUNT = regex.compile(
    rf"{_SIGN}(?:(?P<unit>{_UNIT})\s?)?{_SIGN}(?P<digits>[0-9.,'\u2019\s]*[0-9]){_SIGN}(?:\s?(?P<unit>{_UNIT}))?"
)
# The first that fits decides. None has a leading zero, because 08540 is a code.
_DIGITS = (
    re.compile(r"(0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{2})*(?:[,'\u2019\s][0-9]{3})+|)(?:\.([0-9]+))?"),
    re.compile(r"(0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:[.'\u2019\s][0-9]{3})+)(?:,([0-9]+))?"),
)
_DAY_AND_MONTH = re.compile(r"\s*([0-9]{1,2})[-/. ]([0-9]{1,2})[-/. ][0-9]{2}")
_YEAR_FIRST = re.compile(r"\s*[0-9]{4}(?:[^0-9]|[0-9]{4}(?![0-9]))")
# A text is a whole date only if it gives the same one whichever of these fills its gaps.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_MAX_DATE_CHARACTERS = 64


class Difference(StrEnum):
    """What `eval --ignore` can leave out of a comparison."""

    CASE = "case"
    SPACING = "spacing"
    NUMBERS = "numbers"
    DATES = "dates"


class Amount(NamedTuple):
    number: Decimal
    unit: str = ""

    @property
    def as_json(self) -> int | float:
        return int(self.number) if self.number == int(self.number) else float(self.number)


def read_amount(value: Any) -> Amount | None:
    """1,234.50 and 1.234,50 are one number. Where it could be either, 1,234 is whole and 1.234 is not."""
    if type(value) in (int, float):
        return Amount(Decimal(str(value)))
    found = _AMOUNT.fullmatch(value.strip()) if isinstance(value, str) else None
    if not found or len(found.captures("sign")) > 1 or len(found.captures("unit")) > 1:
        return None
    for digits in filter(None, (form.fullmatch(found["digits"]) for form in _DIGITS)):
        sign, whole = "" if found["sign"] in (None, "+") else "-", re.sub("[^0-9]", "", digits[1])
        return Amount(Decimal(f"{sign}{whole}.{digits[2] or ''}"), found["unit"] or "")
    return None


@lru_cache(4096)  # each item of a list is compared with each label
def read_date(value: str, day_first: bool) -> datetime | None:
    day_first &= not _YEAR_FIRST.match(value)
    try:
        first, second = (
            parser.parse(value, default=each, dayfirst=day_first, tzinfos=lambda _, offset: offset) for each in _FILLERS
        )
        return first if first == second else None
    except (ValueError, ArithmeticError):
        return None


@dataclass(frozen=True)
class Comparison:
    """Decides whether an answer's value is a label's."""

    ignored: frozenset[Difference] = frozenset()
    day_first: tuple[bool, ...] = (True, False)
    """The ways to read 05/10/2017. Two dates are equal if they are in each way."""

    @classmethod
    def of(cls, ignored: Iterable[Difference], labels: Iterable[Any]) -> Self:
        """Most of the labels that can be read in only one way, such as 25/12/2018, decide how to read the others."""
        texts = (value for label in labels for _, value in leaves(label) if isinstance(value, str))
        pairs = [(int(found[1]), int(found[2])) for found in filter(None, map(_DAY_AND_MONTH.match, texts))]
        votes = Counter(first > 12 for first, second in pairs if (first > 12) != (second > 12))
        return cls(frozenset(ignored), tuple(each for each in (True, False) if votes[each] >= votes[not each]))

    def equal(self, label: Any, given: Any) -> bool:
        """As in JSON, 1 equals 1.0, but not true. A key that is left out equals null."""
        if isinstance(label, list) and isinstance(given, list):
            return len(label) == len(given) and all(map(self.equal, label, given))
        if isinstance(label, dict) and isinstance(given, dict):
            return label.keys() >= given.keys() and all(self.equal(each, given.get(key)) for key, each in label.items())
        if isinstance(label, bool) != isinstance(given, bool):
            return False
        return bool(self.plain(label) == self.plain(given)) or self._mean_the_same(label, given)

    def plain(self, value: Any) -> Any:
        """A text without its ignored case and spacing."""
        if isinstance(value, str) and Difference.CASE in self.ignored:
            value = value.casefold()
        if isinstance(value, str) and Difference.SPACING in self.ignored:
            value = "".join(value.split())
        return value

    def respellings(self, label: Any) -> Iterator[Any]:
        """The forms in which a schema is likely to want a label that is a number or a date."""
        if amount := self._amount(label):
            yield from (amount.as_json, str(amount.number), f"{amount.number:.2f}")
        for date in self._dates(label):
            yield from (date.date().isoformat(), date.isoformat(), f"{date.isoformat()}Z")

    def _mean_the_same(self, label: Any, given: Any) -> bool:
        if (ours := self._amount(label)) and (theirs := self._amount(given)):
            return ours.number == theirs.number and (ours.unit == theirs.unit or not (ours.unit and theirs.unit))
        return bool(dates := self._dates(label)) and dates == self._dates(given)

    def _amount(self, value: Any) -> Amount | None:
        return read_amount(value) if Difference.NUMBERS in self.ignored else None

    def _dates(self, value: Any) -> list[datetime]:
        if Difference.DATES not in self.ignored or not isinstance(value, str) or len(value) > _MAX_DATE_CHARACTERS:
            return []
        return list(filter(None, (read_date(value, each) for each in self.day_first)))
