"""From the model's chances to the blocks that are kept."""

from collections.abc import Sequence

from trawl._content.main_content.outline import Outline

THRESHOLD = 0.45


def select_blocks(outline: Outline, chances: Sequence[float], headline: int) -> list[bool]:
    """Whether each block is kept. At least one is."""
    threshold = min(THRESHOLD, max(chances) / 2)
    return [chance >= threshold for chance in chances]
