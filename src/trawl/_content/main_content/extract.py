"""A page's main content, from its tree."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trawl._content import layout, tree
from trawl._content.main_content.model import Model, shipped_model
from trawl._content.main_content.outline import Outline, outline_of
from trawl._content.main_content.pruning import prune
from trawl._content.main_content.selection import select_blocks

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_UNWANTED = 'script:not([type^="math/"]), style, link, template, noscript'
# React streams the parts of a page in these, and a script then shows them.
_STREAMED = 'div[hidden][id^="S:"]'
_MIN_FALLBACK = 400  # characters: more than a plea to turn on JavaScript


def main_content_of(root: LexborNode, model: Model | None = None) -> LexborNode:
    """The smallest container of the main content, in a copy of the tree without the rest."""
    outline = outline_of_copy(root)
    if outline.blocks:
        model = model or shipped_model()
        features = model.features(outline)
        kept = select_blocks(outline, model.chances(features), features.paths)
        content = prune(outline, kept)
    else:
        copy = outline.boxes[0].node
        content = copy.css_first("body") or copy
    for node in content.css(_UNWANTED):
        node.decompose(recursive=False)
    return content


def outline_of_copy(root: LexborNode) -> Outline:
    """The copy also shows the content that a page holds back for want of its scripts."""
    copy = root.clone()
    for node in copy.css(_STREAMED):
        del node.attrs["hidden"]
        node.attrs[layout.DISPLAY] = "block"
    outline = outline_of(copy)
    # Forums send the whole thread in <noscript>, beside an empty application.
    enough = max(_MIN_FALLBACK, 3 * sum(len(block.text) for block in outline.blocks))
    fallbacks = [node for node in copy.css("noscript") if len(tree.text_of(node)) > enough]
    for node in fallbacks:
        node.unwrap()
    return outline_of(copy) if fallbacks else outline
