import pytest
from hypothesis import given
from hypothesis import strategies as st

import trawl


def page_of(html):
    headers = {"content-type": "text/html"}
    return trawl.Page(url="https://a.example/", body=html.encode(), headers=headers)


@pytest.mark.parametrize(
    ("rows", "names", "values"),
    [
        ("<tr><th>A<th>B<tr><td>1<td>2<tr><td>3", "A,B", ["1,2", "3,"]),
        ("<tr><td>1<td>2", "column_1,column_2", ["1,2"]),
        ("<tr><th>Mass<td>1<tr><th>Size<td>2", "column_1,column_2", ["Mass,1", "Size,2"]),
        ("<tr><th>Mass<td><tr><th>Size<td>2", "column_1,column_2", ["Mass,", "Size,2"]),
        ("<tr><td><th>A<th>A<td><tr><th>x<td>1<td>2", "column_1,A,A_3,column_4", ["x,1,2,"]),
        ("<tr><th>A<th>B<tr><th>kg<th>m<tr><td>1<td>2", "A / kg,B / m", ["1,2"]),
        ("<tr><th>A<th>B<tr><th>1<th>2", "A,B", ["1,2"]),
        ("<tr><th>A<th>B<tr><th colspan=2>Group<tr><td>1<td>2", "A,B", ["Group,Group", "1,2"]),
        ("<tr><th>A<tr><td>1<tr><th>A<tr><td>A", "A", ["1", "A"]),
        ("<tfoot><td>3<tbody><td>2<thead><td>A<br>a", "A a", ["2", "3"]),
        ("<thead><th rowspan=9>A<tbody><td rowspan=0>1<tr><tbody><td>2", "A", ["1", "1", "2"]),
        ("<tr><th>A<th>B<tr><td colspan=99999999999999>1", "A,B", ["1,1"]),
        ("<tr><th>A<th>B<tr><td colspan=0 rowspan=-1>1<td colspan=x>2", "A,B", ["1,2"]),
        ("<tr><th>A<th hidden>X<th>B<tr hidden><td>0<tr><td>1<td hidden>x<td>2", "A,B", ["1,2"]),
    ],
)
def test_rows_by_column_name(rows, names, values):
    [table] = page_of(f"<table>{rows}</table>").tables
    assert [list(row) for row in table] == [names.split(",")] * len(values)
    assert [",".join(row.values()) for row in table] == values


def test_each_table_element_has_its_own_rows():
    page = page_of("<table></table><table><th>A<tr><td><table id=in><th>B<tr><td>1</table></table>")
    assert page.tables == [[], [{"A": "B\n1"}], [{"B": "1"}]]
    assert page.first("#in").tables == [[{"B": "1"}]]
    assert trawl.Page(url="https://a.example/", body=b"%PDF-").tables == []


@given(st.randoms(use_true_random=False), st.integers(1, 6), st.integers(1, 6))
def test_any_merging_of_a_grid_is_resolved(random, height, width):
    grid, html = {}, "<table><tr>" + "".join(f"<th>{x}" for x in range(width))
    for y in range(height):
        html += "<tr>"
        for x in range(width):
            if (y, x) not in grid:
                free = next(end for end in range(x, width + 1) if end == width or (y, end) in grid)
                rows, columns = random.randint(1, height - y), random.randint(1, free - x)
                html += f"<td rowspan={rows} colspan={columns}>{y}.{x}"
                grid |= {(y + i, x + j): f"{y}.{x}" for i in range(rows) for j in range(columns)}
    expected = [{str(x): grid[y, x] for x in range(width)} for y in range(height)]
    assert page_of(html).tables == [expected]


def test_huge_spans_cost_no_more_than_their_cells():
    [table] = page_of("<table>" + "<td colspan=1000 rowspan=65534>a" * 100 + "<tr>" * 9).tables
    assert [len(row) for row in table] == [100] * 10
    with pytest.raises(ValueError, match="more than 2,000,000 cells"):
        _ = page_of("<table>" + "<td>" * 20_000 + "<tr><td>" * 20_000).tables


def test_tables_nested_too_deeply_are_refused_but_can_be_read_in_parts():
    page = page_of("<table><td>a" * 21)
    assert len(page.css("table")[1].tables) == 20
    with pytest.raises(ValueError, match="nested more than 20 deep"):
        _ = page.tables
