"""Numbers in options. A range alone would let nan and inf through."""

import typer


def positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a number such as 2.5") from None
    if not 1e-9 < number < 1e12:
        raise typer.BadParameter(f"{text} is not a positive number of a usable size")
    return number


def not_negative(text: str) -> float:
    return 0 if str(text).strip("0.") == "" else positive(text)
