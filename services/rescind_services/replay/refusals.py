"""A provider's reason for refusing a request, with nothing of the request in it.

The reason is stored in the ledger and outlives an erasure, and providers quote prompts in theirs.
So only the words in which APIs describe their rules are kept, and every other becomes "…".
"""

import json
import re
from contextlib import suppress
from typing import Any

from rescind_schema.messages.dialects.dialect import objects, tag

_READ_CHARS = 400
_GAP = "…"
#: A number counts as a word only where it is a place in the request or a number of tokens.
_PIECE = re.compile(
    r"(?P<count>(?:(?<=messages[.\[])|(?<=content[.\[])|(?<=input\[)|(?<=tools[.\[]))\d{1,4}\b"
    r"|\b\d{1,8}(?= tokens| maximum))|(?P<word>[^\W_]+)|(?P<sign>[ _.,:/\[\]-])|.",
    re.DOTALL,
)
_WORDS = frozenset(
    """
    a access account after all allowed alternate an and another any api are argument arguments array
    as assistant at available back bad balance be been before begin between billing block blocked
    blocks body both bound budget but by cache call calls can cannot changed chat choice code
    completion completions config content contents context conversation corresponding could count
    credit deployment deprecated did different disabled do does duplicate each effort either empty
    enabled encrypted end error exceed exceeded exceeds exist expected extra failed field fields
    file filter filtered final first followed following for format found from function functions
    greater has have id ids if image immediately in include index input inputs instead insufficient
    invalid is it item items its json key large last least length less limit long low max maximum
    message messages min minimum mismatch missing mode model models modified more must name no non
    none not null number object of on one only or output parallel param parameter parameters part
    parts passed permitted please policy precondition preceding prefill prefix previous prompt
    properties provided quota range reasoning redacted reduce request requested required requires
    response responses result results role roles safety schema seed set should signature size
    specified start stop store stream strict string support supported system temperature text than
    that the thinking this thought to token tokens too tool tools top turn type unexpected unique
    unknown unrecognized unsupported url use used user v1 valid value values verbosity version was
    were when while window with without
    """.split()  # noqa: SIM905 (as a list it would take a page)
)


def reason(said: str) -> str:
    """What the body of a refusal gives as its cause. Empty if no word of that is left."""
    with suppress(ValueError, RecursionError):
        said = _message(json.loads(said))
    kept = "".join(map(_kept, _PIECE.finditer(said[:_READ_CHARS])))
    text = re.sub(rf"{_GAP}[{_GAP} _.,:/\[\]-]*", f"{_GAP} ", kept).strip()
    return text if any(map(str.isalpha, text)) else ""


def _message(body: Any) -> str:
    """Gemini puts its error in a list, and vLLM has its fields at the top."""
    outer = next(iter(objects(body) or objects([body])), {})
    error = next(iter(objects([outer.get("error")])), outer)
    said = tag(error, "message") or tag(outer, "error") or tag(outer, "detail")
    return ": ".join(filter(None, [tag(error, "code"), tag(error, "param"), said]))


def _kept(piece: re.Match[str]) -> str:
    if piece["count"] or piece["sign"] or (piece["word"] or "").lower() in _WORDS:
        return piece[0]
    return "" if piece[0] in "'\"`()" else _GAP
