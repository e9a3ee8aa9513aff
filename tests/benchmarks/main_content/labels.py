"""Which blocks of a page make up its expected text."""

import collections
import itertools

from tests.benchmarks.main_content.pages import words_of

_SEED = 3  # words that must agree before a run is followed
_MAX_PLACES = 20


def label_blocks(texts, expected):
    """For each block, the share of its words that are in the expected text.

    An expected word is matched once, longest runs first, so of two copies only one is content.
    """
    blocks = [words_of(text) for text in texts]
    lines = [words_of(line) for line in expected.splitlines()]
    page, wanted = [*itertools.chain(*blocks)], [*itertools.chain(*lines)]
    found, used = [False] * len(page), [False] * len(wanted)
    for length, here, there in sorted(_runs(page, wanted), key=lambda run: -run[0]):
        free = [n for n in range(length) if not found[here + n] and not used[there + n]]
        for n in free if len(free) >= _SEED else ():
            found[here + n] = used[there + n] = True
    labels = [sum(part) / (len(part) or 1) for part in _split(found, blocks)]
    left = [line for line, part in zip(lines, _split(used, lines), strict=True) if not all(part)]
    _label_short_lines(blocks, labels, left)
    for n, words in enumerate(blocks):
        if not words:  # such as a dash in a table
            labels[n] = min(labels[max(n - 1, 0)], labels[min(n + 1, len(labels) - 1)])
    return labels


def _runs(page, wanted):
    """Each run of words that both have: its length, and its start in each."""
    places = collections.defaultdict(list)
    for there in range(len(wanted) - _SEED + 1):
        places[tuple(wanted[there : there + _SEED])].append(there)
    for here in range(len(page) - _SEED + 1):
        for there in places.get(tuple(page[here : here + _SEED]), ())[:_MAX_PLACES]:
            if here and there and page[here - 1] == wanted[there - 1]:
                continue
            length, most = _SEED, min(len(page) - here, len(wanted) - there)
            while length < most and page[here + length] == wanted[there + length]:
                length += 1
            yield length, here, there


def _label_short_lines(blocks, labels, lines):
    """A line that no run has matched goes to an equal block, the nearest to other content."""
    equal = collections.defaultdict(list)
    for n, words in enumerate(blocks):
        if words and labels[n] < 0.5:
            equal[tuple(words)].append(n)
    content = [n for n, label in enumerate(labels) if label >= 0.5] or [0]
    for line in lines:
        if candidates := equal.get(tuple(line)):
            nearest = min(candidates, key=lambda n: min(abs(n - other) for other in content))
            candidates.remove(nearest)
            labels[nearest] = 1.0


def _split(flags, groups):
    remaining = iter(flags)
    return [list(itertools.islice(remaining, len(group))) for group in groups]
