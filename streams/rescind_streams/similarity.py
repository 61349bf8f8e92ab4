"""A ledger's embedder as the judge of a healing. It runs between the healing's steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rescind_schema.api import commands
from rescind_schema.api.healing import Case, HealingProgress
from rescind_schema.stored.vocabulary import Clear, Hold

if TYPE_CHECKING:
    from rescind_streams.search.embedding.embedder import Embedder

#: Memories of one person are all near one another, so only a plain difference in cosine counts.
#: A memory that the check would clear is held if a tainted input is this near to it,
_RETOLD = 0.8
#: and this much nearer than any clean one.
_NEARER_TAINTED = 0.1
#: One that it would hold is cleared if a clean input is this much nearer than any tainted one.
_NEARER_CLEAN = 0.3


def heal_by_meaning(
    request: commands.Heal, embedder: Embedder, send: Callable[[commands.Heal], HealingProgress]
) -> HealingProgress:
    """Take a healing on until it ends or needs the caller's own models."""
    if request.judged or request.clear is Clear.EXACT:
        return send(request)
    request = replace(request, judged=True)
    vectors: dict[str, Any] = {}
    while not (progress := send(request)).result:
        # The memories of one session have much the same inputs.
        texts = {text: None for case in progress.to_judge for text in _texts(case)}
        new = [text for text in texts if text not in vectors]
        vectors = {text: vectors[text] for text in texts if text in vectors}
        vectors.update(zip(new, embedder.vectors(new) if new else (), strict=True))
        verdicts = {case.id: _verdict(vectors, case) for case in progress.to_judge}
        if not verdicts and progress.to_rebuild:
            break
        # A dry run starts from the beginning each time, and so needs every verdict so far.
        known = request.verdicts if request.dry_run or progress.to_rebuild else {}
        request = replace(request, resume=progress.id, verdicts=known | verdicts, key=None)
    return progress


def _texts(case: Case) -> list[str]:
    return [case.text, *case.clean, *case.tainted]


def _verdict(vectors: dict[str, Any], case: Case) -> bool:
    memory, *inputs = (vectors[text] for text in _texts(case))
    nearness = [float(memory @ each) for each in inputs]
    clean = max(nearness[: len(case.clean)], default=0.0)
    tainted = max(nearness[len(case.clean) :], default=0.0)
    if case.hold is None:
        retold = tainted >= max(_RETOLD, clean + _NEARER_TAINTED)
        return not (case.needs_support and retold)
    return case.hold is Hold.UNSUPPORTED and clean - tainted >= _NEARER_CLEAN
