"""A session's turns to beliefs, preferences and summaries, by a chat model."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from rescind._client.channel import Ref, id_of
from rescind._handles.agent import Session
from rescind._memorizing.facts import commit_once, memorize, only_in
from rescind._memorizing.questions import WINDOW_CHARACTERS, line_of
from rescind.models import Model, ask
from rescind_schema.api.records import Record
from rescind_schema.errors import Invalid
from rescind_schema.stored.vocabulary import LIVE, Kind

__all__ = ["Extracted", "extract"]

_SUMMARISE = "{transcript}\n\nSummarise the conversation above in at most three sentences."


@dataclass(frozen=True)
class Extracted:
    """What one call of `extract` did."""

    committed: list[Record] = field(default_factory=list)
    """The new memories."""
    rejected: list[Record] = field(default_factory=list)
    """Those that failed a commit check. Each is in quarantine, with a `reason`."""
    unreadable: list[Record] = field(default_factory=list)
    """Turns on which the model's answer could not be read. The next call tries again."""


def extract(
    session: Session,
    model: Model,
    *,
    after: Ref | None = None,
    roles: Collection[str] = ("user", "tool"),
    summarise: bool = True,
    facts_travel: bool = False,
) -> Extracted:
    """Have a model turn a session's turns into memories. A turn is extracted only once.

    It finds facts as `Session.memorize` does, and then only adds them. So a repeated fact is stored
    twice, and an outdated one stays.

    Args:
        session: The session whose turns are read.
        model: A chat model.
        after: Read only the turns after this one.
        roles: Look for facts and preferences only in turns with these roles.
        summarise: Also write a summary for about every 6,000 characters of turns.
        facts_travel: Let the memories from a turn that has only facts apply outside the session's
            context. By default none does, since a model may call an instruction a fact.
    """
    turns = session.turns()
    ids = [turn.id for turn in turns]
    if after is not None and id_of(after) not in ids:
        raise Invalid(f"`after` must be a turn of this session, and {id_of(after)} is not")
    start = 0 if after is None else ids.index(id_of(after)) + 1
    found = memorize(
        session._channel,
        model,
        roles=roles,
        facts_travel=facts_travel,
        job="extract",
        skip=set(ids[:start]),
    )
    result = Extracted(found.added, found.rejected, found.unreadable)
    for window in _windows(turns[start:]) if summarise else ():
        _summarise(session, model, window, result)
    return result


def _summarise(session: Session, model: Model, window: list[Record], result: Extracted) -> None:
    transcript = "\n".join(line_of(turn)[:WINDOW_CHARACTERS] for turn in window)
    if not (text := ask(model, _SUMMARISE.format(transcript=transcript))):
        result.unreadable.extend(turn for turn in window if turn not in result.unreadable)
        return
    ids, scope = [turn.id for turn in window], only_in(session.context)
    summary = {"text": text, "kind": Kind.SUMMARY, "scope": scope, "parents": ids}
    # Outside the session, since the model was given these turns and nothing else of it.
    for record in commit_once(session.agent._channel, [summary], f"summarise/{ids[0]}/{ids[-1]}"):
        (result.committed if record.state in LIVE else result.rejected).append(record)


def _windows(turns: list[Record]) -> Iterator[list[Record]]:
    window: list[Record] = []
    size = 0
    for turn in (turn for turn in turns if turn.text.strip()):
        if window and size + len(turn.text) > WINDOW_CHARACTERS:
            yield window
            window, size = [], 0
        window.append(turn)
        size += len(turn.text)
    if window:
        yield window
