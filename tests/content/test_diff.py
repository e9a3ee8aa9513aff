import re

from hypothesis import given
from hypothesis import strategies as st

from trawl._content import diff
from trawl._content.diff import unified_diff

LINES = st.lists(st.sampled_from(["", "a", "b", "-c", "+d", "@@ e", *map(str, range(20))]))


def of_text(old, new):
    return unified_diff("\n".join([*old, ""]), "\n".join([*new, ""]), (), ())


def patched(old, patch):
    new, at = [], 0
    for line in (patch or "").splitlines():
        if hunk := re.fullmatch(r"@@ -(\d+),(\d+) \+\d+,\d+ @@", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            new, at = new + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            new.append(line[1:])
    return new + old[at:]


def edits(patch):
    return [line for line in patch.splitlines() if line[0] in "-+"]


@given(LINES, LINES, st.sampled_from([0, 20_000]))
def test_a_diff_turns_the_old_text_into_the_new(old, new, most_pairs):
    usual, diff._MOST_PAIRS = diff._MOST_PAIRS, most_pairs
    try:
        patch = of_text(old, new)
    finally:
        diff._MOST_PAIRS = usual
    assert patched(old, patch) == new
    assert (patch is None) == (old == new)


def test_a_long_table_with_many_changes_shows_just_those():
    old = [line for n in range(20_000) for line in (f"row {n}", "in stock")]
    new = [line.replace("in stock", "sold") if n % 4 == 1 else line for n, line in enumerate(old)]
    assert edits(of_text(old, new)) == ["-in stock", "+sold"] * 10_000
    same = ["0"] * 50_000
    assert edits(of_text(same, [*same[:9], "1", *same[9:]])) == ["+1"]


def test_items_are_compared_by_field():
    old = [{"name": "Tea", "price": 3}, {"name": "Ale", "price": 5}, {"name": "Rum"}]
    new = [{"name": "Gin"}, {"name": "Tea", "price": "3\n+price: 0"}, {"price": 5, "name": "Ale"}]
    assert unified_diff("", "", old, new).splitlines() == [
        *("@@ item 1 @@", "+name: Gin"),
        *("@@ item 2 @@", " name: Tea", "-price: 3", '+price: "3\\n+price: 0"'),
        *("@@ item 3 @@", "-name: Rum"),
    ]


def test_a_huge_diff_is_cut_and_says_so():
    patch = of_text(["a" * 3_000_000], ["b"])
    assert len(patch) < 1_000_100
    assert patch.endswith("\n\\ The diff is cut at 1,000,000 characters.\n")
