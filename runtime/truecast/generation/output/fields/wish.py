"""What the model would have written in place of a quote, had there been no mask.

Every span of the text is valid, and the likeliest is often just a short one, such as `RM` where the model wanted
`RM 7.60`. So a repair may replace a quote only with a span that is at least as much like that wish.
"""

import re
from difflib import SequenceMatcher

from truecast.generation.output.fields.bearing import quoted_letters
from truecast.generation.output.fields.finder import Kind
from truecast.generation.output.fields.search import Candidate

_VALUE = re.compile(rb'[\s:,\[]*+"?(?P<text>(?:[^"\\]|\\.)*+)(?P<closed>")?', re.DOTALL)


class Wish:
    def __init__(self, bent: Candidate, since: int) -> None:
        """It is the bent quote up to the chunk `since`, and then whatever it is fed."""
        self._bent = bent
        self._text = "".join(chunk.text for chunk in bent.transcript.chunks[:since]).encode()

    def feed(self, text: str) -> bool:
        """Return whether the value has ended."""
        self._text += text.encode()
        return self._value["closed"] is not None

    def allows(self, other: Candidate) -> bool:
        """`null` needs no likeness, since it says that the text has no such span."""
        return other.field.kind is not Kind.STRING or self._likeness(other) >= self._likeness(self._bent)

    @property
    def _value(self) -> re.Match[bytes]:
        found = _VALUE.match(self._text, self._bent.field.lead)
        assert found
        return found

    def _likeness(self, candidate: Candidate) -> float:
        transcript, field = candidate
        wanted, written = self._value["text"], bytes(transcript.text[field.start + 1 : field.end - 1])
        return SequenceMatcher(None, quoted_letters(wanted), quoted_letters(written), autojunk=False).ratio()
