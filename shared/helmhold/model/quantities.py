"""Kubernetes' notation for sizes."""

import re

_QUANTITY = re.compile(r"([0-9]+(?:\.[0-9]+)?)(?:([kKMGTPE])(i?))?")


def quantity_bytes(quantity: str | None) -> float:
    if not (match := _QUANTITY.match(quantity or "")):
        return 0
    power = "KMGTPE".index(match[2].upper()) + 1 if match[2] else 0
    return float(match[1]) * float(1024 if match[3] else 1000) ** power


def quantity(size: float) -> str:
    unit, power = next(((f"{u}i", n) for n, u in reversed(list(enumerate("KMGTP", 1))) if size >= 1024**n), ("", 0))
    return f"{size / 1024**power:.1f}".removesuffix(".0") + unit
