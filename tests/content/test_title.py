from hypothesis import given
from hypothesis import strategies as st

from trawl._content import tree
from trawl._content.document import title_of
from trawl._content.text import one_line

BEFORE = (
    *("<!doctype html>", '<html lang="en">', "<head>", "<meta charset=utf-8>", "<LINK rel/>", "\n"),
    *('<meta content="', '">', "<!--", "-->", "<script>", "</script>", "<svg>", "<template>"),
)
WITHIN = ("a", " ", "\r\n", "\0", "&amp;", "&", "<b>", ">", "é", "\xa0", "\ud800", "</title>")


@given(st.lists(st.sampled_from(BEFORE), max_size=4), st.lists(st.sampled_from(WITHIN), max_size=4))
def test_the_shortcuts_find_the_title_that_the_whole_tree_has(before, within):
    html = f"{''.join(before)}<title>{''.join(within)}</title>"
    node = tree.parse(html).css_first("title:not(svg title)")
    assert title_of(html) == (node and one_line(node.text()))
