"""Large inputs, each a function of its size."""


def font_page(lines):
    """A parser opens each unclosed `<font>` again in every later paragraph."""
    return "".join(f"<p><font color=#{n:06}>line {n}</p>" for n in range(lines))


def font_table(rows):
    cells = "<tr><td class=name><font color=#{0:06}>item {0}<td class=price>{0}.50</tr>"
    return f"<table><tr><th>name<th>price{''.join(map(cells.format, range(rows)))}</table>"


def select_page(options):
    listed = "".join(f"<option value={n}>option {n}</option>" for n in range(options))
    return f"<select>{listed}</select>"


def link_page(links):
    return "".join(f'<a href="/p/{n}">link {n}</a>\n' for n in range(links))


def wide_list(columns, rows=10):
    """CSV whose URLs are in the last column."""
    header = [*(f"c{n}" for n in range(columns - 1)), "url"]
    body = ([*map(str, range(columns - 1)), f"https://a.example/{row}"] for row in range(rows))
    return "".join(f"{','.join(cells)}\n" for cells in (header, *body))
