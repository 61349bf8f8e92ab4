"""Taking turns off the end of a session, without taking back what came from them."""

from rescind_schema import commands, events, rows
from rescind_schema.rows import Answer, Node
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.timeline import Timeline

#: For display only: the maker of any rebuild may report the same.
_MODE = "rewind"


def rewind(draft: Draft, actor: Actor, command: commands.Rewind) -> Answer:
    """Stored as a rebuild that generated nothing. The answer lists the turns that went."""
    timeline = Timeline(draft, actor.need_session())
    if command.turns is not None:
        timeline.check_clean()
    items = list(timeline.walk())
    turns = [item.id for item in items if isinstance(item, Node)]
    dropped = turns if command.turns is None else turns[max(len(turns) - command.turns, 0) :]
    gone = set(dropped)
    # Reads stay, since the agent may still hold them, unless the session starts from nothing.
    kept = () if command.turns is None else tuple(i.id for i in items if i.id not in gone)
    if len(kept) < len(items):
        number = draft.new_id()
        rebuild = rows.Rebuild(
            number,
            timeline.session.id,
            draft.now,
            kept,
            made_from=number,
            first_tainted=len(turns) - len(dropped),
            generated=0,
            replayed=0,
            withheld=0,
            certificate=rows.Certificate(mode=_MODE),
            clean_rewind=not timeline.is_tainted(),
        )
        draft.emit(events.SessionRebuilt(rebuild))
    return Answer(tuple(dropped))
