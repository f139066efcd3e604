"""The error that refuses a constraint."""


class ConstraintError(ValueError):
    """A constraint that cannot be enforced. `pointer` is the JSON pointer of the cause, empty for the whole."""

    def __init__(self, reason: str, pointer: str = "", hint: str = "") -> None:
        super().__init__(reason, pointer, hint)  # all three, so that it crosses processes whole
        self.reason = reason
        self.pointer = pointer
        self.hint = hint

    def __str__(self) -> str:
        place = f" (at {self.pointer})" if self.pointer else ""
        return f"{self.reason}{place}. {self.hint}".rstrip()
