"""The plan for rebuilding a tainted session: what is kept, and what the model makes again (G5)."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import (
    PROMPTS,
    Item,
    Timeline,
    actions_answered,
    first_id,
    message_of,
    place_of,
    tools_of,
)
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.rebuild import relaying
from rescind_streams.rules.rebuild.splitting import Split
from rescind_streams.state.tables import Tables

#: The most text that a summary is written anew from. It fits the context of most models.
_SUMMARISED_CHARS = 200_000
_Step = queries.Outside | queries.Summary | queries.Run


def plan(tables: Tables, actor: Actor, query: queries.PlanRebuild) -> queries.Plan | None:
    session = actor.need_session()
    if not session.tainted_by:
        return None
    split, follows = _split(tables, session, query)
    kept = list(_to_last_prompt(split.kept()) if follows else split.kept())[::-1]
    return queries.Plan(
        version=f"{split.tail}/{len(split.ids)}" + (f"/{len(split.suffix)}" if split.rest else ""),
        prefix=[split.message(turn) for turn in kept],
        unanswered=_unanswered(split, kept),
        steps=list(_steps(split, kept, drafts=actor.agent is None)),
        dialect=split.dialect,
        start=tables.public(split.suffix[0].id) if split.suffix else None,
        narrowed=[place for place, turn in enumerate(kept) if split.shown([turn]) is not None],
        revised=session.revised,
        follows=follows,
        is_partial=bool(split.rest),
    )


def _split(tables: Tables, session: rows.Session, query: queries.PlanRebuild) -> tuple[Split, bool]:
    """Also whether the caller has its prefix already."""
    if query.until:
        until = tables.resolve(Node, query.until).id
        return Split(tables, session, lambda item, _: item.id > until), False
    if query.follows and query.follows == tables.public(session.rebuild):
        split = Split(tables, session, lambda _, place: place >= query.turns)
        if split.is_continued:
            return split, True
    return Split(tables, session), False


def _to_last_prompt(backwards: Iterator[Node]) -> Iterator[Node]:
    """Back to the prompt that the model last answered, which is all that the steps depend on."""
    spoke = False
    for turn in backwards:
        yield turn
        if spoke and turn.voice in PROMPTS:
            return
        spoke |= turn.voice is Voice.MODEL


def _unanswered(split: Split, kept: list[Node]) -> list[tuple[int, int]]:
    """The kept calls that lose their results, and those at which an earlier commit stopped."""
    tables = split.tables
    position = {turn.id: place for place, turn in enumerate(kept, -len(kept))}
    lost = [place_of(action) for action, _ in split.results()]
    if (begun := tables.find(rows.Rebuild, split.session.rebuild)) and begun.whole is not None:
        last_turn = list(takewhile(lambda turn: turn.voice is Voice.MODEL, reversed(kept)))
        calls = Timeline(tables, split.session, [turn.id for turn in reversed(last_turn)]).calls()
        lost += sorted((asked.turn.id, asked.place) for asked in calls)
        # That commit may have answered again a call whose old result is still in the suffix.
        answered = {place_of(action) for turn in kept for action in actions_answered(tables, turn)}
        lost = [place for place in lost if place not in answered]
    return [(position[turn], call) for turn, call in dict.fromkeys(lost) if turn in position]


def _steps(split: Split, kept: list[Node], *, drafts: bool) -> Iterator[_Step]:
    """The suffix as outside inputs to keep and stretches for the model to make again.

    A stretch is left out when all that prompted it was taken back: the twin was never asked.
    """
    since_reply = takewhile(lambda turn: turn.voice is not Voice.MODEL, reversed(kept))
    #: The prompts that have no answer yet, each by when it was first written.
    asked = [
        _asked_at(split, t) for t in since_reply if not messages.is_instruction(split.message(t))
    ]
    lost_prompt = False
    speaker = split.speaker(kept[::-1])
    ends = {run[-1].id: run for run in split.runs.values()}
    for item, following in _with_next_turn(split.suffix):
        if isinstance(item, Given):
            if split.standing(item.records) and not _read_by_tool(item, following):
                yield queries.Outside(id=split.tables.public(item.id))
            continue
        if run := ends.get(item.id):
            step = _run(split, run, last=following is None and not split.rest, drafts=drafts)
            # A note that was put in before the answer, after that was given, did not prompt it.
            prompted = any(number < first_id(split.tables, run[0]) for number in asked)
            if step.turns and (prompted or not lost_prompt):
                yield replace(step, takes_over=speaker != (step.agent, step.source))
                speaker, lost_prompt = (step.agent, step.source), False
            asked = [0] if run[-1].voice is Voice.RESULT and not lost_prompt else []
        if item.voice is Voice.MESSAGE and item.tainted and not item.noted:
            yield (told := _message(split, item))
            asked += [0] if told.origins else []
            lost_prompt |= not told.origins
        elif (said := split.kept_input(item)) is not None:
            asked += [] if messages.is_instruction(said) else [_asked_at(split, item)]
            yield queries.Outside(id=split.tables.public(item.id), message=said)
        elif sources := split.summarised(item):
            asked.append(_asked_at(split, item))
            yield _summary(split, item, sources)
        elif item.voice in PROMPTS or item.summary:
            lost_prompt = True
            if not item.noted:  # A note before that prompt did not ask for its answer.
                asked = [n for n in asked if not (n and split.tables.node(n).noted)]


def _asked_at(split: Split, prompt: Node) -> int:
    """One that a rebuild made again stands where an earlier one stood."""
    return 0 if prompt.remakes else first_id(split.tables, prompt)


def _with_next_turn(items: list[Item]) -> Iterator[tuple[Item, Node | None]]:
    following: list[Node | None] = [None]
    for item in reversed(items[1:]):
        following.append(item if isinstance(item, Node) else following[-1])
    return zip(items, reversed(following), strict=False)


def _read_by_tool(read: Given, following: Node | None) -> bool:
    """Such a read belongs to its call, and comes back only if the call is made again."""
    if following is None or following.voice is not Voice.RESULT:
        return False
    return set(read.records) <= set(following.exposures)


def _message(split: Split, turn: Node) -> queries.Outside:
    tables, relayed = split.tables, relaying.message(split.tables, turn)
    return queries.Outside(
        id=tables.public(turn.id),
        message=messages.say(split.dialect, "user", relayed.text)[0],
        origins=[tables.public(origin.id) for origin in relayed.origins],
        awaits=relayed.awaits,
    )


def _summary(split: Split, summary: Node, sources: list[Node]) -> queries.Summary:
    tables = split.tables
    said = (message_of(tables, turn) for turn in sources)
    text = "\n".join(
        f"{messages.role(each) or 'assistant'}: {messages.text(each)}" for each in said
    )
    if len(text) > _SUMMARISED_CHARS:
        text = f"{text[: _SUMMARISED_CHARS // 2]}\n[...]\n{text[-_SUMMARISED_CHARS // 2 :]}"
    return queries.Summary(
        id=tables.public(summary.id),
        role=split.role_of(summary),
        sources=[tables.public(turn.id) for turn in sources],
        text=text,
    )


def _run(split: Split, run: list[Node], *, last: bool, drafts: bool) -> queries.Run:
    turns, replies = [], []
    for turn, following in zip(run, [*run[1:], None], strict=True):
        # Of the items that make up one turn of the model, the last stands for all.
        if following and messages.continues(split.message(turn), split.message(following)):
            continue
        if turn.voice is Voice.MODEL and turn.reason not in TAKEN_BACK:
            turns.append(turn)
            answered = following is not None and following.voice is Voice.RESULT
            if not answered if turn.erased else messages.is_reply(split.message(turn)):
                replies.append(turn)
    agent, source = split.speaker(run)
    lost = [*filter(split.is_lost, run), *split.withheld_for(run)]
    return queries.Run(
        id=split.tables.public(run[0].id),
        agent=agent,
        source=source,
        shown=split.shown(run),
        turns=len(turns),
        replies=len(replies),
        unfinished=run[-1] not in replies,
        waiting=last and run[-1] in turns and run[-1] not in replies,
        drafts=[split.message(turn) for turn in turns] if drafts else [],
        erased=[tool for turn in lost for tool in tools_of(split.tables, turn)],
        redacted=[
            t for turn in filter(split.was_redacted, lost) for t in tools_of(split.tables, turn)
        ],
    )
