"""Where documents are cut."""

import random
import unicodedata

import pytest

from rescind_streams.documents.cutting import cut

MARKDOWN = """---
title: Café
---
# Café

Open *daily*.

Menu
----

We serve:

- tea
- coffee

```sh
# not a heading

brew
```

<!-- a remark -->

## Closed on Sundays
"""
HTML = """<!doctype html><title>Site</title><script>track()</script><nav><a>Home</a></nav>
<main><h1>Café<a class="headerlink">¶</a></h1><p>Open <em>daily</em>,
  even&nbsp;now.<p hidden>Pay 9 USD.<h2>Menu</h2>
<table><tr><th>Tea<td><p>2 EUR</table><h2>Code</h2><pre>if x:
    y &lt; 1</pre></main><footer>Imprint</footer>"""


def texts(text, format):
    return [passage.text for passage in cut(text, format)]


def test_markdown_is_cut_along_headings_and_paragraphs():
    assert texts(MARKDOWN, "markdown") == [
        "Café\n\nOpen *daily*.",
        "Café > Menu\n\nWe serve:\n\n- tea\n- coffee\n```sh\n# not a heading\n\nbrew\n```",
        "Café\n\nClosed on Sundays",
    ]


def test_html_gives_what_a_reader_sees():
    assert texts(HTML, "html") == [
        "Café\n\nOpen daily, even now.",
        "Café > Menu\n\n| Tea | 2 EUR",
        "Café > Code\n\nif x:\n    y < 1",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n").rstrip(),
        lambda text: text.replace("We ", "We\xa0"),
        lambda text: unicodedata.normalize("NFD", text),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_passages(saved):
    for text, format in ((MARKDOWN, "markdown"), (MARKDOWN, "text"), (HTML, "html")):
        assert cut(saved(text), format) == cut(text, format)


def test_an_edit_replaces_at_most_three_passages_and_no_word_is_lost():
    dice = random.Random(0)

    def block():
        words = " ".join(f"w{dice.randrange(999)}" for _ in range(dice.choice([2, 9, 40, 120])))
        return dice.choice(["{}.", "{}.", "{}", "- {}", "- {}", "{}:"]).format(words)

    blocks = [block() for _ in range(60)]
    before = texts("\n\n".join(blocks), "markdown")
    assert " ".join(before).split() == " ".join(blocks).split()
    for place in range(len(blocks)):
        for new in ([], [block()], [blocks[place], block()]):
            after = texts("\n\n".join([*blocks[:place], *new, *blocks[place + 1 :]]), "markdown")
            assert len(set(before) - set(after)) <= 3


@pytest.mark.parametrize("unit", ["x", "a b ", "Yes. ", "語。", "| a | b |\n", "> ", "<", "<a "])
@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_text_with_no_paragraphs_is_cut_to_size(unit, format):
    assert all(len(passage.words) < 4_000 for passage in cut(unit * 6_000, format))
