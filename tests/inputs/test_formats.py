import csv
import datetime
import gzip
import io
import json
import sys
import tracemalloc
import zipfile

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.sites.large import wide_list
from trawl._config.settings import InputSettings
from trawl._inputs import json_values, table
from trawl._inputs.entries import Source
from trawl._model.errors import Reason, SetupError
from trawl._model.request import Request, Unreadable

A, B = "https://a.example/x", "https://b.example/"
reusing_files = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
)


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append([cell[0] if isinstance(cell, tuple) else cell for cell in row])
            for column, cell in enumerate(row, 1):
                if isinstance(cell, tuple):  # a text, and the link behind it
                    sheet.cell(sheet.max_row, column).hyperlink = cell[1]
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"# a, b\n\n  {A}  # first\n \t\n// more\n\tb.example\xa0\n\x1a",
        f'"{A}"\n<{B}>\n',
        f"“{A}”\n' {B}#top '\n",
        f"```text\n{A}\n\ufeff\u200b{B}\n```\n",
        f"My links, March\n\nURL\n{A}\n{B}\n",
        f'"{A}"\n"https:\\/\\/b.example\\/"\n',
        f"{A},\n{B},\n",
        json.dumps([A, B]),
        json.dumps([A, "b.example"], indent=2),
        f'# see [1]\n```json\n["{A}",]\n["{B}"]\n```',
    ],
)
def test_plain_lists(read, text):
    assert read(text) == [Request(A), Request(B)]


@pytest.mark.parametrize(
    "lines",
    [
        ["https://a.example/@48.8,2.3,15z", "https://a.example/@52.5,13.4,15z"],
        ["https://a.example/x;id=1", "https://a.example/y;id=2"],
        ["https://a.example/shop/;id=1", "https://a.example/shop/;id=2"],
        ["https://a.example/;jsessionid=A1?b"],
        ["https://a.example/?a=1;b=2;", "https://a.example/?a=3;b=4;"],
        ["https://a.example/img/,w=1,h=2/a.png", "https://a.example/img/,w=3,h=4/b.png"],
        ["https://a.example/?f=a|b", "https://a.example/?f=c|d"],
        ["https://a.example/~ann", "https://a.example/~bob"],
        ["https://a.example/?u=a.example,b.example"],
        [A, f"{A},{B}", B],
    ],
)
@pytest.mark.parametrize("header", ["", "url\n"])
def test_separators_in_urls_make_no_table(read, header, lines):
    assert read(header + "\n".join(lines)) == [Request(line) for line in lines]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_line_ends_and_gzip(read, codec, end, pack):
    content = pack(f"url,name{end}bücher.example,Zoë €{end}".encode(codec))
    assert read(content) == [Request("https://xn--bcher-kva.example/", data={"name": "Zoë €"})]


@pytest.mark.parametrize(
    "text",
    [
        *(f"name{s}url\nAnn{s}{A}\nBob{s}b.example\n" for s in "\t,;|^~ "),
        f"target,name\n{A},Ann\n{B},Bob\n",
        "sep=:\nname:url\nAnn:a.example/x\nBob:b.example\n",
        f"Shops, March\nExported,2024-01-02\n,\nname,where\nAnn,{A}\n,\nBob,{B}\n",
        f"shops.csv\n{B}\nurl,name\n{A},Ann\n{B},Bob\n",
        f'"name" , "url"\n Ann , "{A}" \n"Bob",<{B}>\n',
        f"name,url,,\nAnn,{A},,\nname,url,,\n# Cy,{A}\nBob,{B}\n",
        f"```csv\nname,url\nAnn,{A}\nBob,{B}\n```",
        "# licence\n" * 500 + f"name,url\nAnn,{A}\nBob,{B}\n",
        f'{{"name": "Ann", "url": "{A}"}}\n\n// note\n{{"URL": "b.example", "name": "Bob"}},\n',
        f'```jsonl\n{{"name": "Ann", "to": "{A}"}}\n{{"name": "Bob", "to": "{B}"}}\n```',
        json.dumps([{"name": "Ann", "url": A}, {"name": "Bob", "url": B}]),
        json.dumps([{"name": "Ann", "to": A}, {"name": "Bob", "to": B}], indent="\t"),
        workbook(
            [["Notes"]], [["Shops"], [], [None, "name", "url"], [None, "Ann", A], [None, "Bob", B]]
        ),
    ],
    ids=lambda text: repr(text[:30]) if isinstance(text, str) else "xlsx",
)
def test_tables(read, text):
    assert read(text) == [Request(A, data={"name": "Ann"}), Request(B, data={"name": "Bob"})]


@pytest.mark.parametrize("header", ["", "a,b,c,d\n", "page,address,host,d\n"])
@pytest.mark.parametrize("first", [A, "a.example/x"])
def test_addresses_and_file_names_are_not_the_url_column(read, header, first):
    text = f"{header}ann@c.example,a.pdf,ann.smith,{first}\nbob@c.example,b.md,bob.jones,b.example"
    assert [entry.url for entry in read(text)] == [A, B]


def test_a_named_column_beats_a_fuller_one(read):
    first, second = read(f"logo,Website\n{B}a.png,a.example/x\n{B}b.png,\n")
    assert first == Request(A, data={"logo": f"{B}a.png"})
    assert second.error == "Line 3 of list cannot be fetched: its URL cell is empty."
    assert second.data == {"logo": f"{B}b.png"}


def test_a_space_in_one_url_does_not_split_the_others(read):
    assert [e.url for e in read(f"{B};id=1\n{B};id=a b")] == [f"{B};id=1", f"{B};id=a%20b"]


def test_a_cell_that_reads_like_a_name_is_no_header(read):
    assert [entry.url for entry in read(f"shop,{A}\nwebsite,{B}\n")] == [A, B]


@pytest.mark.parametrize(
    ("text", "name"),
    [(f"{A},1\n{B},2", "l"), (f"{A}\t1\n{A}\t2", "l"), (f"{A}, 1", "l"), (f"{A},1", "l.csv")],
)
def test_a_table_needs_no_header(read, text, name):
    assert read(text, name)[0] == Request(A, data={"column_2": "1"})


def test_every_cell_gets_a_key(read):
    (entry,) = read(f"#,url,n,n,\n#1,{A},a,b,c,d")
    assert entry.data == {"#": "#1", "n": "a", "n_4": "b", "column_5": "c", "column_6": "d"}


def test_a_stray_quote_swallows_nothing(read):
    entries = read(f'url,note\n{A},"open\n{B},plain\n{A},"two\n# lines"\nnonsense,"x')
    assert [entry.data["note"] for entry in entries] == ['"open', "plain", "two\n# lines", '"x']
    assert entries[-1].error.startswith("Line 6 ")


def test_a_large_cell(read):
    assert read(f'url,note\n{A},"{"x" * 300_000}"')[0].data == {"note": "x" * 300_000}


@pytest.mark.parametrize(
    "content",
    [f"url;Next\n{A};{B}", json.dumps({"url": A, "Next": B}), workbook([["url", "Next"], [A, B]])],
    ids=["csv", "jsonl", "xlsx"],
)
def test_the_column_can_be_named(read, content):
    assert read(content, column="next") == [Request(B, data={"url": A})]
    with pytest.raises(SetupError, match=r"list has no column 'link'.*url, Next"):
        read(content, column="link")


def test_naming_the_column_of_a_plain_list(read):
    assert read(f"where\n{A},1", column="where") == [Request(f"{A},1")]
    with pytest.raises(SetupError, match="no header"):
        read(A, column="where")


@pytest.mark.parametrize("line", ["not a url", "ftp://a.example", f"{A} {B}", "Links, March"])
def test_a_line_that_is_no_url_is_named(read, line):
    bad, *good = read(f"{line}\n{A}\n{B}\n", "urls.txt")
    assert (bad.text, bad.reason) == (line, Reason.INVALID_URL)
    assert bad.error.startswith("Line 1 of urls.txt cannot be fetched: ")
    assert good == [Request(A), Request(B)]


def test_a_bad_line_is_safe_to_keep(read):
    good, bad = read(f"https://u:secret@a.example/\nftp://u:secret@a.example/\x1b{'x' * 9999}")
    assert good.url == "https://u:secret@a.example/"
    assert bad.text == f"ftp://a.example/ {'x' * 282}…"


def test_awkward_json(read):
    deep = "[" * 5000 + "]" * 5000
    first, *rest = read(
        f'{{"url": "{A}", "a": [NaN, 1e999, 1], "\\ud83d": "\\ud83d"}}\n'
        f'{{"url": null, "logo": "{B}"}}\n{{"logo": "{B}"}}\n{{"url": "{A}", "a": {deep}}}\n{{"url"'
    )
    assert first.data == {"a": [None, None, 1], "\ufffd": "\ufffd"}
    assert [type(entry) for entry in rest] == [Unreadable] * 4


def test_every_sheet_with_urls_is_read_as_text(read):
    rows = [["url", "day", "n"], [A, datetime.date(2024, 1, 2), 3], ["n/a"]]
    first, bad, last = read(workbook(rows, [[B]]))
    assert first == Request(A, data={"day": "2024-01-02", "n": "3"})
    assert bad.error.startswith("Row 3 of list, sheet 'Sheet1', cannot")
    assert last == Request(B)


def test_the_link_behind_a_cell_is_its_url(read):
    rows = [
        ["Product", "Seller"],
        [("Hemp rope", A), ("Ann", "mailto:ann@a.example")],
        [("#2 oar", B), "Bob"],
        [f'=HYPERLINK("{A}?a=""1"",2", "Oar")', "Cy"],
        [f'=HYPERLINK("{B}" & B5, "Oar")', 7],
        [f'=HYPERLINK(CONCATENATE("{B}", $B$5, "/", B6))', 8],
        [(B, A), "typed over"],
        [("https://a.example/…", A), "shortened"],
        ["Sail", "no link"],
    ]
    *good, bad = read(workbook(rows))
    assert [entry.url for entry in good] == [A, B, f"{A}?a=%221%22,2", f"{B}7", f"{B}7/8", B, A]
    assert good[0].data == {"Product": "Hemp rope", "Seller": "Ann"}
    assert bad.error.startswith("Row 9 ")


def test_links_that_read_like_a_header_and_links_beside_urls(read):
    assert [e.url for e in read(workbook([["Link"], [("Link", A)], [("Link", B)]]))] == [A, B]
    assert read(workbook([["a", "b"], [("Ann", B), A]])) == [Request(A, data={"a": "Ann"})]


def test_a_link_formula_that_excel_filled_down(read):
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook([[1, "=X"], [2, "=Y"]]))) as old,
        zipfile.ZipFile(content, "w") as new,
    ):
        for name in old.namelist():
            first = f'<f t="shared" si="0" ref="B1:B2">HYPERLINK("{B}"&amp;A1,"Open")</f>'
            part = old.read(name).replace(b"<f>X</f>", first.encode())
            new.writestr(name, part.replace(b"<f>Y</f>", b'<f t="shared" si="0"/>'))
    assert [entry.url for entry in read(content.getvalue())] == [f"{B}1", f"{B}2"]


def test_a_wide_list_is_not_searched_once_for_each_column(read, monkeypatch):
    tried = []
    layout = table._layout
    monkeypatch.setattr(table, "_layout", lambda *given: tried.append(1) or layout(*given))
    entries = read(wide_list(16_000, rows=2))
    assert [entry.url for entry in entries] == ["https://a.example/0", "https://a.example/1"]
    assert entries[1].data["c15998"] == "15998"
    assert len(tried) < 10


def test_a_bad_item_of_an_array_costs_only_itself(read):
    items = f'["{A}", null, ["{A}"], "{A}" "{B}", // note\n"{A}", {{"a": 1}}, "{B}"]'
    first, *bad, last = read(items)
    assert (first, last) == (Request(A), Request(B))
    assert [entry.error[:14] for entry in bad] == [f"Item {n} of list" for n in range(2, 7)]
    assert read("[ ]") == []


@pytest.mark.parametrize(("end", "cause"), [(f', "{B}', "does not end"), (f"]\n{B}", "other text")])
def test_no_url_is_lost_at_the_end_of_an_array(read, end, cause):
    with pytest.raises(SetupError, match=f"past item 1: .*{cause}"):
        read(f'["{A}"{end}')


def test_a_long_item_is_not_held(read):
    content = gzip.compress(json.dumps([A, {"url": A, "a": "x" * 30_000_000}, B]).encode(), 1)
    tracemalloc.start()
    try:
        first, long, last = read(content, max_line_size=1000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (first.url, long.reason, last.url) == (A, Reason.TOO_LARGE, B)
    assert peak < 3_000_000


TEXTS = st.text('a,"\\[]{}\né', max_size=5)


@given(st.lists(TEXTS | st.dictionaries(TEXTS, st.lists(TEXTS))), st.integers(1, 9), st.booleans())
def test_items_do_not_depend_on_how_bytes_arrive(items, size, is_pretty):
    content = json.dumps(items, indent=1 if is_pretty else None, ensure_ascii=False).encode()
    chunks = (content[n : n + size] for n in range(0, len(content), size))
    batches = json_values.item_batches(chunks, Source("list", InputSettings()))
    assert [json.loads(line.text) for batch in batches for line in batch] == items


def test_a_workbook_that_cannot_be_used(read, monkeypatch):
    content = workbook([["none", "here"]])
    with pytest.raises(SetupError, match="no column of URLs"):
        read(content)
    with pytest.raises(SetupError, match="no whole xlsx"):
        read(content[:-100])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(SetupError, match="pip install openpyxl"):
        read(content)


CELLS = st.text('ab ,;|\t\n"#é').map(str.strip)


@reusing_files
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), st.sampled_from(",;\t|"), st.booleans())
def test_what_the_csv_module_writes_is_read_back(read, rows, separator, quote_all):
    writer = csv.writer(file := io.StringIO(), delimiter=separator, quoting=int(quote_all))
    writer.writerows([("n", "a", "url", "b"), *((1, a, A, b) for a, b in rows)])
    assert read(file.getvalue()) == [Request(A, data={"n": "1", "a": a, "b": b}) for a, b in rows]


PIECES = st.sampled_from([A.encode(), b"url", b'{"url":', *(bytes([c]) for c in b'\n\r,;" #}')])


@reusing_files
@given(st.lists(PIECES | st.binary(max_size=3)).map(b"".join))
def test_any_bytes_give_entries_or_a_clear_error(read, content):
    try:
        entries = read(content)
    except SetupError as error:
        assert "list" in str(error)
    else:
        assert len(entries) <= len(content.splitlines())
        assert json.dumps([e.data for e in entries], ensure_ascii=False, allow_nan=False).encode()
