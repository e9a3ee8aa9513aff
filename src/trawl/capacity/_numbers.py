"""Numbers as people write them. A ValueError finishes the sentence "--flag must be ..."."""

import re
from collections.abc import Callable
from fractions import Fraction

LARGEST = 10**15
SMALLEST = Fraction(1, 10**9)

_NUMBER = re.compile(
    r"([1-9][0-9]{0,2}(?:[, ][0-9]{3})+|[0-9]+(?:_[0-9]+)*|(?=\.[0-9]))"
    r"(\.[0-9]+)?(e[-+]?[0-9]{1,2})?"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_SUFFIXES = {"k": 10**3, "m": 10**6, "b": 10**9}


def exact(number: float) -> Fraction:
    """The decimal that was meant, so that 0.3 / 0.1 is not rounded down to 2."""
    return Fraction(str(number))


def _read(text: str, *, commas: bool = False) -> Fraction | None:
    # In 1,250 seconds or cores, the comma is as likely to be a decimal one.
    if "," in text and not commas:
        return None
    if len(text) > 40 or not _NUMBER.fullmatch(text := text.strip().lower()):
        return None
    return Fraction(re.sub("[, _]", "", text))


def _refuse_ambiguous(value: object) -> None:
    if isinstance(value, str) and _THOUSANDS_OR_DECIMALS.fullmatch(value.strip()):
        thousands = value.strip().replace(".", "")
        raise ValueError(f"unambiguous (a point can also mark thousands, as in {thousands})")


def count(value: object) -> int:
    _refuse_ambiguous(value)
    text = str(value).strip().lower()
    scale = _SUFFIXES.get(text[-1:], 1)
    number = (_read(text[:-1] if scale > 1 else text, commas=True) or 0) * scale
    if number % 1 or not 1 <= number <= LARGEST:
        raise ValueError("a whole number above 0, such as 500, 250k, 1.5M or 1,000,000")
    return int(number)


def at_least(least: int) -> Callable[[object], float]:
    def parse(value: object) -> float:
        number = _read(str(value))
        if number is None or not least <= number <= LARGEST:
            raise ValueError(f"a number, {least} or more")
        return float(number)

    return parse


def positive(value: object) -> float:
    number = _read(str(value))
    if number is None or not SMALLEST <= number <= LARGEST:
        raise ValueError("a number above 0, such as 2 or 0.5")
    return float(number)


def memory(value: object) -> float:
    _refuse_ambiguous(value)
    return positive(value)


def reserve(value: object) -> float:
    _refuse_ambiguous(value)
    return at_least(0)(value)


def share(value: object) -> float:
    text = str(value).strip()
    number = _read(text.removesuffix("%"))
    if number is not None and text.endswith("%"):
        number /= 100
    if number is None or number > 1 - SMALLEST:
        raise ValueError("a share below 1, such as 0.05 or 5%")
    return float(number)
