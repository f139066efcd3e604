"""All the markup that a model may write around its calls, which is more than its template shows.

Models change the whitespace between tags, leave out the outermost ones, and begin a call before they end their
thinking. The grammar and the reader both work from this record.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from truecast.constraints.markup import CONTROL_TOKEN_STARTS, GAP, loosened
from truecast.generation.constraint.spec import OutputSpec
from truecast.generation.family.probes import TAG
from truecast.generation.family.syntax import BLANK_LINE, CALL_ID, CallSyntax

_LAST_TAG = re.compile(rf"\s*(?:{TAG.pattern})\s*$")


class Frame(NamedTuple):
    triggers: tuple[str, ...] = ()
    """The texts after which a call must follow."""

    openings: tuple[str, ...] = ()
    separators: tuple[str, ...] = ()
    closings: tuple[str, ...] = ()

    at_start: tuple[str, ...] = ()
    in_prose: tuple[str, ...] = ()
    in_thinking: tuple[str, ...] = ()
    """These three are cues: texts that begin a call only if a tool's name follows, and are otherwise just text."""


def frame_of(output: OutputSpec) -> Frame:
    if (calls := output.calls) is None:
        return Frame()
    # The markup of a turn with several messages does not let a call begin within one.
    has_thinking = output.thinking and output.turn.is_native and not output.turn.preamble
    if not calls.tools:
        return Frame(calls.syntax.triggers, at_start=_distinct([calls.syntax.bare_opening or ""]))
    frame = _frame(calls.syntax, output.turn.thinking_end if has_thinking else "", output.allows_prose)
    if output.is_continued:
        return frame._replace(at_start=())
    if output.thinking and output.allows_prose:
        # Otherwise the grammar takes the line break after the thinking, and so the whole call, for prose.
        return frame._replace(at_start=tuple(GAP + each for each in frame.at_start))
    return frame


@lru_cache(maxsize=32)
def _frame(syntax: CallSyntax, thinking_end: str, allows_prose: bool) -> Frame:
    opening, closing, short = syntax.openings[0], syntax.closings[0], _without_first_tag(syntax)
    # JSON is too common in prose to be a trigger.
    in_prose = [each for each in syntax.triggers if each.startswith("{")]
    triggers = tuple(each for each in syntax.triggers if each not in in_prose)
    openings, closings, at_start = [*syntax.openings], [*syntax.closings], [*filter(None, [syntax.bare_opening])]
    if short is not None:
        closings.append(_LAST_TAG.sub("", closing))
        if short.startswith("<"):
            openings.append(short)
            if CALL_ID in short:  # a cue is a fixed text, so the tag before the id must tell
                triggers = _distinct([*triggers, short.partition(CALL_ID)[0]])
            elif not short.startswith(triggers):
                in_prose.append(short)
        elif allows_prose:
            at_start.append(short)
            in_prose += [BLANK_LINE + short] if short else []
    leads = [each.removesuffix(each.lstrip("\n")) for each in syntax.openings]
    again = [before + GAP + after for before in closings for after in (opening, short) if after]
    last = [*closings, *(each + GAP + thinking_end for each in closings if thinking_end)]
    return Frame(
        triggers,
        _distinct(lead + loosened(each.lstrip("\n")).lstrip(GAP) for lead in leads for each in openings),
        _distinct(map(_loose, [*syntax.separators, *again])) if syntax.separators else (),
        _distinct(_loose(each + GAP) for each in last),
        tuple(at_start),
        tuple(each for each in in_prose if CALL_ID not in each and allows_prose),
        _thinking_cues(opening, short) if thinking_end and opening.startswith(triggers) else (),
    )


def _thinking_cues(opening: str, short: str | None) -> tuple[str, ...]:
    cues = [opening, loosened(opening).replace(GAP, "")]
    if short and short.startswith("<"):  # thoughts mention plain tags too, but not at the start of a line
        cues.append(short if short.startswith(CONTROL_TOKEN_STARTS) else "\n" + short)
    return _distinct(each for each in cues if CALL_ID not in each)


def _without_first_tag(syntax: CallSyntax) -> str | None:
    """The opening without the tag that models forget. None if nothing else would show that a call begins."""
    tag = TAG.match(syntax.openings[0])
    if tag is None or syntax.bare_opening:
        return None
    rest = syntax.openings[0][tag.end() :].lstrip()
    return rest if rest or TAG.match(syntax.before_arguments[0]) else None


def _loose(text: str) -> str:
    return re.sub(rf"{GAP}[\s{GAP}]+", GAP, loosened(text))


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
