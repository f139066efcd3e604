"""Why a grammar cannot be used."""


class GrammarError(ValueError):
    """A grammar is malformed or costs too much. The message is fit for the caller to read."""


class TooCostlyError(GrammarError):
    """A grammar would slow other requests down."""

    def __str__(self) -> str:
        return f"{self.args[0]}; use fewer rules and shorter bounded repetitions, or split the schema"
