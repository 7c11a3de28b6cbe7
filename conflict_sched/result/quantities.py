"""Figures of a run as people read them."""

from typing import Any


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def seconds(value: float | None) -> str:
    return "none" if value is None else f"{number(value)} s"


def number(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {number(inner)}" for name, inner in value.items())
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 10 else f"{value:,.{int(abs(value) < 1000)}f}"
    return "none" if value is None else f"{value:,}" if type(value) is int else str(value)
