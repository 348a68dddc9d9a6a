"""Failing a check."""

from typing import Any


def require(condition: Any, name: str, rule: str) -> None:
    """Not `assert`, which `python -O` would remove."""
    if not condition:
        raise AssertionError(f"{name}: {rule}")
