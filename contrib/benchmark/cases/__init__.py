"""The cases.  Every module in this directory is loaded, and registers its own with @case."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from ..bench import Bench

Measure = Callable[[Bench], None]


@dataclass(frozen=True)
class Case:
    summary: str
    measure: Measure


_registered: dict[str, Case] = {}


def case(name: str, summary: str) -> Callable[[Measure], Measure]:
    """The summary gives sizes at --scale 1."""

    def register(measure: Measure) -> Measure:
        _registered[name] = Case(summary, measure)
        return measure

    return register


def load() -> dict[str, Case]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _registered
