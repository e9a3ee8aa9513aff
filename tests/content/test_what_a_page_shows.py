"""Text and Markdown state what the page shows, and nothing else."""

import pytest

from tests.content.test_views import fences, page_of

HALF = "<mfrac><mn>1</mn><mn>2</mn></mfrac>"
KATEX = (
    f'<span class="katex"><span class="katex-mathml"><math><semantics><mrow>{HALF}</mrow>'
    r'<annotation encoding="application/x-tex">\frac{1}{2}</annotation></semantics></math></span>'
    '<span class="katex-html" aria-hidden="true"><span>2</span><span>1</span></span></span>'
)

# What reads the same in both.
INLINE = {
    "2<sup>64</sup> €7<sup>50</sup>": "2^64 €7^50",
    "H<sub>2</sub>O 10<sup>-3</sup>5 x<sup>n+1</sup>": "H_2O 10^-3 5 x^(n+1)",
    "<sup>14</sup>C, 1<sup>st</sup>, Oar<sup>®</sup>": "^14C, 1st, Oar®",
    "<sup>$</sup>7<sup>.50</sup> <sub>small print</sub>": "$7.50 small print",
    "2<span style='color:red; vertical-align: super'>64</span>": "2^64",
    "a<video>Your browser has no video.</video>": "a",
    "<label>Python</label><label>Shell</label>": "Python Shell",
    "<div class=highlight><span class=copybutton>>>></span>a</div>": "a",
    "2<span trawl-role=sup>64</span>": "2^64",
    "<ruby>海<rp>(</rp><rt>hǎi</rt><rp>)</rp>洋<rt>yáng</rt></ruby>": "海洋",
    f"a {KATEX}.": r"a $\frac{1}{2}$.",
    f"<math>{HALF}<mo>+</mo><msup><mi>x</mi><mn>2</mn></msup></math>": r"$\frac{1}{2}+x^{2}$",
    "<math><msqrt><mi>sin</mi></msqrt><mo>%</mo></math>": r"$\sqrt{\operatorname{sin}}\%$",
    "<math display=block><mroot><mi>x</mi><mn>3</mn></mroot></math>": r"$$\sqrt[3]{x}$$",
    "<mjx-container><mjx-math>21</mjx-math>"
    f"<mjx-assistive-mml><math>{HALF}</math></mjx-assistive-mml></mjx-container>": r"$\frac{1}{2}$",
    "<span class=MathJax_Preview>a</span><span class=MathJax>a1<math><mi>a</mi></math></span>"
    "<script type=math/tex>a_1 * b_1</script>": "$a_1 * b_1$",
    r"<span class=mwe-math-element><span style='display:none'><math alttext='{\displaystyle x}'>"
    "</math></span><img src=x.svg alt=x></span>": "$x$",
    r'<span class="math notranslate">\(a_1 <b\)</span>'.replace("<b", "&lt;b"): "$a_1 < b$",
    "Name<input value=Ann>Age<input type=number value=7>": "Name Ann Age 7",
    "a<input type=PASSWORD value=s><input type=hidden value=s><input name=password value=s>": "a",
    "Size<select><option>S<option selected>M</select>!": "Size M !",
    "5<sup>1</sup>/<sub>2</sub> cups, <sup>3</sup>/<sub>4</sub>": "5 1/2 cups, 3/4",
    "<button>Page</button><button>2</button>": "Page 2",
    "<input type=checkbox class=md-toggle checked>Menu": "Menu",
    "<span trawl-display=none>000450</span>4.50": "4.50",
    "<div trawl-display=inline>4</div><div trawl-display=inline>.50</div>": "4.50",
}


@pytest.mark.parametrize("html", INLINE)
def test_text(html):
    assert page_of(html).text == INLINE[html]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<del>95</del><ins>60</ins>, <s>old</s>.", "95 60, old."),
        ("<del>95 €</del><ins>60 €</ins> <s>$9</s>$5", "95 € 60 € $9 $5"),
        ("<svg><text>12</text><text>34</text></svg>", "12\t34"),
        ("<span style='display: block'>Berth 12</span>340", "Berth 12\n340"),
        ("<p style='white-space: pre-line'>1\n2</p>", "1\n2"),
        ("<li><input type=checkbox checked>a<li><input type=checkbox> b", "[x] a\n[ ] b"),
        ("<span trawl-display=block>Berth 12</span><span>340</span>", "Berth 12\n340"),
        ("<i trawl-display=cell>1</i><i trawl-display=cell>2</i>", "1\t2"),
        ("<p trawl-spaces=text>a\n  b</p>c\n d", "a\n  b\nc d"),
    ],
)
def test_text_keeps_things_apart(html, text):
    assert page_of(html).text == text


LINES = ["if a:", "", "    b  = 1"]


def lines(template, between=""):
    return between.join(template.format(line, n=n) for n, line in enumerate(LINES, 1))


NEWLINE = "\n"
CODE = [
    f"<pre><code>{lines('<span class=line>{}</span>')}</code></pre>",
    f"<pre><code>{lines('<span class=line>{}</span>', NEWLINE)}</code></pre>",
    f"<pre><code>{lines('<span class=line>{}</span>', '<br>')}</code></pre>",
    f"<pre>{lines('<span class=token-line>{}<br></span>')}<button>Copy</button></pre>",
    f"<pre>{lines('<span data-line><i>{}</i></span>')}</pre>",
    f"<pre>{lines('<span class=linenos> {n}</span>{}', NEWLINE)}</pre>",
    f"<pre>{lines('<span class=line><span class=ln>{n}</span>{}' + NEWLINE + '</span>')}</pre>",
    f"<code>{lines('<span class=line>{}</span>')}</code>",
    f"<div>{lines('<div class=cm-line>{}<br></div>')}</div>",
    f"<code>{lines('<div>{}<br></div>')}</code>",
    f"<code style='display:block; white-space:pre'>{lines('{}', NEWLINE)}</code>",
    f"<div style='white-space:pre; font-family:monospace'>{lines('{}', NEWLINE)}</div>",
    f"<div trawl-spaces=code>{lines('{}', NEWLINE)}</div>",
    f"<table><td class=linenos><pre>1\n2\n3</pre><td><pre>{lines('{}', NEWLINE)}</pre></table>",
]


@pytest.mark.parametrize("html", CODE)
def test_code_has_its_lines_and_no_line_numbers(html):
    page = page_of(f"before{html}after")
    assert page.text.split("\n") == ["before", *LINES, "after"]
    assert [code for _, code in fences(page.markdown)] == ["\n".join([*LINES, ""])]


@pytest.mark.parametrize("html", INLINE)
def test_markdown(html):
    assert page_of(html).markdown == INLINE[html] + "\n"


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        ("<del>95 €</del><ins>60</ins> <s><p>a</p>b</s>", "~~95 €~~ 60\n\n~~a~~\n\n~~b~~"),
        ("<b>Note:</b>this <b>a <a href=/b>b</a> c</b>", "**Note**:this **a [b](/b) c**"),
        (
            "<ul><li><input type=checkbox checked>a<li><label><input type=checkbox></label><p>b"
            "<li>[x] c</ul>",
            "- [x] a\n- [ ] b\n- \\[x] c",
        ),
        ("<ol reversed><li>a<li>b</ol><ol><li value=7>c</ol>", "2. a\n1. b\n\n7) c"),
        ("<select><option>S<option>M</select><textarea>a\n*b</textarea>", "S\n\na  \n\\*b"),
        ("<p trawl-spaces=text>a\nb\n\nc</p>d\ne", "a  \nb\n\nc\n\nd e"),
        ("<span trawl-display=block>Berth 12</span><span>340</span>", "Berth 12\n\n340"),
        ("<i trawl-display=cell>1</i><b trawl-display=cell>2</b>", "*1*\t**2**"),
        (
            "<a href=/c><img src=/i><h2>Cap</h2><p>Blue</p><p>€5</p></a>",
            "[![](/i)](/c)\n\n## [Cap](/c)\n\n[Blue](/c)\n\n€5",
        ),
        (
            "<table><caption>C<tr><th>a<th>b<tr><td rowspan=2>1<td>2<tr><td>3<tr><td colspan=9>4",
            "C\n\n| a | b |\n| --- | --- |\n| 1 | 2 |\n| 1 | 3 |\n| 4 |  |",
        ),
        (
            "<table><tr><th>Weight<td>5<tr><th>Size<td>L",
            "|  |  |\n| --- | --- |\n| Weight | 5 |\n| Size | L |",
        ),
        ("<span style='text-decoration: red line-through'>95</span>60", "~~95~~ 60"),
        (
            "<h1>2. Use</h1><table><caption>1. C<td>-<td>3. a",
            "# 2. Use\n\n1\\. C\n\n| - | 3. a |\n| --- | --- |",
        ),
        ("<table><td><h2>Story</h2><p>a<td>b</table>", "## Story\n\na\n\nb"),
        ("<pre data-language=sh>ls</pre>", "```sh\nls\n```"),
    ],
)
def test_markdown_has_the_structure(html, markdown):
    assert page_of(html).markdown.replace("https://a.example", "") == markdown + "\n"


@pytest.mark.parametrize(
    "html",
    [
        "<img src=/spacer.gif data-src=/real.jpg>",
        "<img src=/tiny.jpg data-lazy-src=/real.jpg>",
        "<img src=/tiny.jpg data-srcset='/real.jpg 900w, /small.jpg 80w'>",
        "<img src=/real.jpg data-lazy=true data-src=/{width}.jpg>",
        "<img src=/blank.gif srcset='/small.jpg, /real.jpg 2x'>",
        "<picture><source data-srcset=/real.jpg><img src='data:,'></picture>",
        "<img src='data:,'><noscript><img src=/real.jpg></noscript>",
    ],
)
def test_a_lazy_image_is_the_real_one(html):
    assert page_of(html).markdown == "![](https://a.example/real.jpg)\n"
