"""How much memory a GPU has."""

import re

GIB = 1 << 30

# As nvidia-smi reports them, which is often less than the number on the box.
_MIB = {
    "A10G": 23028,
    "L4": 23034,
    "L40S": 46068,
    "A100-40GB": 40960,
    "A100-80GB": 81920,
    "H100": 81559,
    "H200": 143771,
}
_UNITS = {"MIB": 1 << 20, "GIB": GIB, "MI": 1 << 20, "GI": GIB, "MB": 10**6, "GB": 10**9}
_SIZE = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]+)?) ?({'|'.join(_UNITS)})")

NAMES = tuple(_MIB)


def memory_bytes(gpu: str) -> int:
    """`gpu` is a name, or a size such as 48GiB. Raises ValueError."""
    text = gpu.strip().upper()
    if text in _MIB:
        return _MIB[text] << 20
    if (size := _SIZE.fullmatch(text)) and float(size[1]) > 0:
        return int(float(size[1]) * _UNITS[size[2]])
    raise ValueError(f"give the memory that nvidia-smi shows, such as 46068MiB or 48GiB, or one of {', '.join(NAMES)}")
