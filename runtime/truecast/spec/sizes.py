"""Amounts of memory and disk, as Kubernetes writes them."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from truecast.spec.base import Pattern

MIB, GIB = 1 << 20, 1 << 30
QUANTITY_PATTERN = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$"
Size = Annotated[
    str, Field(max_length=8), Pattern(r"^[1-9][0-9]*[MGT]i$", "write a whole number and Mi, Gi or Ti, such as 64Gi")
]

_FACTORS = (
    {None: Decimal(1), "m": Decimal("0.001")}
    | {unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)}
    | {f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)}
)


def bytes_of(quantity: int | str) -> int:
    """Raises ValueError."""
    if not (match := re.fullmatch(QUANTITY_PATTERN, str(quantity))):
        raise ValueError(f"{quantity!r} is not a quantity, such as 64Gi")
    return int(Decimal(match[1]) * _FACTORS[match[3]])


def size_of(count: int) -> str:
    """For a whole number of MiB."""
    return f"{count // MIB}Mi" if count % GIB else f"{count // GIB}Gi"
