"""What the matchers agree on: which characters make a word, and how JSON is read as text."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
UNSPACED = HAN + "\u3041-\u30ff\uac00-\ud7a3\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
# `\w` leaves out combining marks, which would cut an Indic word at each of its vowels.
LETTER = rf"(?:[^\W{UNSPACED}]|[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"


def leaves(content: Any) -> Iterator[str]:
    """Each key and value as text. JSON is opened up, also inside a string."""
    if isinstance(content, str):
        try:
            structured = json.loads(content) if content[:1] in ("{", "[") else None
            yield from [content] if structured is None else list(leaves(structured))
        except (ValueError, RecursionError):
            yield content
    elif isinstance(content, dict):
        yield from leaves(list(content.items()))
    elif isinstance(content, list | tuple):
        for item in content:
            yield from leaves(item)
    elif isinstance(content, float):
        yield format(Decimal(repr(content)), "f")
    elif content is not None:
        yield json.dumps(content)
