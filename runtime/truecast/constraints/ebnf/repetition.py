"""Two ways to say "from `least` to `most` times" with rules."""

from truecast.constraints.ebnf.grammar import Builder, Sequence

_LONGEST_CHAIN = 8


def unrolled(builder: Builder, item: Sequence, least: int, most: int | None) -> Sequence:
    """One rule for each count. XGrammar then knows all the masks in advance, also of tokens that span items."""
    return item * least + _chain(builder, item, None if most is None else most - least)


def doubled(builder: Builder, item: Sequence, least: int, most: int | None) -> Sequence:
    """A few rules for each binary digit of the counts."""
    return _exactly(builder, item, least) + _at_most(builder, item, None if most is None else most - least)


def _chain(builder: Builder, item: Sequence, most: int | None) -> Sequence:
    if most == 0:
        return ()
    fewer = None if most is None else most - 1
    return (builder.rule("repeat", (item, most), lambda: [(), item + _chain(builder, item, fewer)]),)


def _exactly(builder: Builder, item: Sequence, times: int) -> Sequence:
    if times <= _LONGEST_CHAIN:
        return item * times
    half = builder.choice("times", _exactly(builder, item, times // 2))
    return (half, half) + item * (times % 2)


def _at_most(builder: Builder, item: Sequence, most: int | None) -> Sequence:
    if most is None or most <= _LONGEST_CHAIN:
        return _chain(builder, item, most)
    block = 1 << most.bit_length() - 1

    def alternatives() -> list[Sequence]:
        return [
            _at_most(builder, item, block - 1),
            _exactly(builder, item, block) + _at_most(builder, item, most - block),
        ]

    return (builder.rule("repeat", (item, most), alternatives),)
