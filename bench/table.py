"""The table of workloads, and what a workload gives the runner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

SIZES = ("tiny", "usual", "large")


@dataclass(frozen=True)
class Peer:
    """Another way to do the job. ``must`` and ``aim`` are targets for its time divided by ours.

    A floor (a copy, or decoding alone) gives no result to compare: it has ``compare=False``.
    """

    name: str
    run: Callable[[], Any]
    must: float | None = 1.0
    aim: float | None = None
    compare: bool = True


@dataclass(frozen=True)
class Race:
    """Our call beside its peers. ``agree(ours, theirs)`` raises when two results differ."""

    ours: Callable[[], Any]
    peers: list[Peer]
    agree: Callable[[Any, Any], None] = np.testing.assert_array_equal


@dataclass(frozen=True)
class Figure:
    """A measurement that is no race, such as peak memory or an error."""

    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class Case:
    workload: str
    size: str
    label: str
    build: Callable[[], Race | list[Figure]]


CASES: list[Case] = []


def workload(**cases: list[dict]):
    """Register a function that builds a `Race` or measures `Figure`s, with its arguments for each size."""

    def register(function):
        for size, argument_sets in cases.items():
            assert size in SIZES, size
            for arguments in argument_sets:
                label = " ".join(f"{name}={_text(value)}" for name, value in arguments.items())
                CASES.append(Case(function.__name__, size, label, lambda a=arguments: function(**a)))
        return function

    return register


def _text(value) -> str:
    return "×".join(map(str, value)) if isinstance(value, tuple) else getattr(value, "__name__", str(value))


def within(tolerance: float):
    """An ``agree`` that bounds the relative L2 distance."""

    def agree(ours, theirs):
        distance = np.linalg.norm(np.subtract(ours, theirs).ravel()) / np.linalg.norm(np.ravel(theirs))
        assert distance <= tolerance, f"the results differ by {distance:.1e}"

    return agree
