"""JSON values, each of which is a line of a file or an item of an array."""

import collections
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from trawl._content.text import well_formed
from trawl._inputs.entries import BLANK, Entry, Origin, is_remark, likeness
from trawl._inputs.lines import Line
from trawl._inputs.table import lives_up_to, name_rank, no_such_column

_MAX_DEPTH = 64


def fits(sample: Sequence[Line]) -> bool:
    texts = [line.text.lstrip(BLANK) for line in sample if not is_remark(line.text)]
    objects = [text for text in texts if text.startswith("{") and '":' in text.replace(" ", "")]
    return bool(objects) and 2 * len(objects) >= len(texts)


def read(sample: Sequence[Line], lines: Iterator[Line], origin: Origin) -> Iterator[Entry]:
    wanted = origin.settings.column
    objects = [value for line in sample if isinstance(value := _parse(line.text), dict)]
    usual_key = _url_key(objects, wanted)
    if wanted is not None and usual_key is None and objects:
        raise no_such_column(origin, objects[0])
    for number, text, too_long in lines:
        if too_long:
            yield origin.too_long(number, text)
        elif origin.unit == "line" and is_remark(text):
            continue
        elif isinstance(value := _parse(text), dict):
            key = usual_key if usual_key in value else _url_key([value], wanted, named=usual_key)
            if isinstance(value.get(key), str) and value[key].strip():
                yield origin.entry(number, value.pop(key), value)
            else:
                why = f"it has no URL under {usual_key!r}" if usual_key else "it has no URL"
                yield origin.invalid(number, text, why, value)
        elif text.lstrip(BLANK).startswith("{"):
            yield origin.invalid(number, text, "it is not valid JSON, or is nested too deeply", {})
        elif isinstance(value, str) or origin.unit == "line":
            yield origin.entry(number, value if isinstance(value, str) else text, {})
        else:
            yield origin.invalid(number, text, "it is not one JSON string or object", {})


def _url_key(
    objects: Sequence[dict[str, Any]], wanted: str | None, named: str | None = None
) -> str | None:
    """The key that holds the URLs. In place of a `named` one, only a name like it will do."""
    weights: dict[str, list[int]] = collections.defaultdict(list)
    for value in objects:
        for key, member in value.items():
            weights[key] += [likeness(member)] if member and isinstance(member, str) else []
    ranks = {key: name_rank(key, wanted) for key in weights}
    if wanted is not None or named is not None:
        keys = [key for key in weights if ranks[key]]
    else:
        keys = [key for key in weights if any(weights[key]) or ranks[key] > 1]
        ranks = {key: ranks[key] if lives_up_to(ranks[key], weights[key]) else 0 for key in keys}
    return max(keys, key=lambda key: (ranks[key], sum(weights[key])), default=None)


def _parse(text: str) -> Any:
    try:
        return _portable(json.loads(text.strip(BLANK).removesuffix(",")), _MAX_DEPTH)
    except (ValueError, RecursionError):
        return None


def _portable(value: Any, depth: int) -> Any:
    """Without what Python's reader lets in and no JSON writer takes: half characters and NaN."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if depth < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {well_formed(key): _portable(member, depth - 1) for key, member in value.items()}
    if isinstance(value, list):
        return [_portable(member, depth - 1) for member in value]
    return value
