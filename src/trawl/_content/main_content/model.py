"""The trained model: how likely each block is to be main content.

Two sets of boosted trees run in turn. The second also sees what the first made of a block's
surroundings. `weights.json` names the data that they were trained on.
"""

import functools
import importlib.resources
import json
import math
from collections.abc import Callable, Iterable
from typing import Any

from trawl._content.main_content.features import Features
from trawl._content.main_content.outline import Outline

# A leaf's value, or [feature, threshold, the tree up to the threshold, the tree above it].
Tree = float | list[Any]

HOPELESS = 0.02  # a block with a lower first estimate gets no second


class Model:
    def __init__(self, weights: dict[str, Any]) -> None:
        self._names, self._words = weights["names"], weights["words"]
        self._first = _compile(**weights["first"])
        self._second = _compile(**weights["second"])

    def features(self, outline: Outline) -> Features:
        return Features(outline, self._names, self._words)

    def chances(self, features: Features) -> list[float]:
        rows = features.alone()
        first = [_logistic(self._first(*row)) for row in rows]
        return [
            chance if chance < HOPELESS else _logistic(self._second(*row, *context))
            for chance, row, context in zip(first, rows, features.in_context(first), strict=True)
        ]


@functools.cache
def shipped_model() -> Model:
    return Model(
        json.loads(importlib.resources.files(__package__).joinpath("weights.json").read_bytes())
    )


def _compile(width: int, trees: Iterable[Tree]) -> Callable[..., float]:
    """A function that sums the trees for a row, several times faster than a loop over them."""
    parameters = ", ".join(f"x{feature}" for feature in range(width))
    function: Callable[..., float] = eval(
        f"lambda {parameters}: {' + '.join(map(_source, trees))}", {}
    )
    return function


def _source(tree: Tree) -> str:
    """Only numbers get from the data into the code."""
    if not isinstance(tree, list):
        return repr(float(tree))
    feature, threshold, low, high = tree
    return f"({_source(low)} if x{int(feature)} <= {float(threshold)!r} else {_source(high)})"


def _logistic(score: float) -> float:
    return 1 / (1 + math.exp(-score))
