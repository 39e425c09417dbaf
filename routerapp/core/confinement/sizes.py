"""A size as people write it, such as 512M or 2G."""

import re

from routerapp.core.limits import MIB

_SIZE = re.compile(r"\s*([0-9]{1,7}(?:\.[0-9]{1,3})?) ?([MGT])(?:i?B)?\s*", re.IGNORECASE | re.ASCII)
_UNITS = {"M": MIB, "G": 1024 * MIB, "T": 1024 * 1024 * MIB}


def parse_size(text: str) -> int:
    """In bytes. Raises `ValueError`."""
    match = _SIZE.fullmatch(text)
    size = int(float(match[1]) * _UNITS[match[2].upper()]) if match else 0
    if size < MIB:
        raise ValueError("Write a size of at least 1M, such as 512M or 2G. The units are M, G and T.")
    return size
