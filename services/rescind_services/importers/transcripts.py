"""Past conversations: finding each file's reader, checking all, and writing them as sessions.

A system prompt beside the messages becomes the first turn. A message that bundles several results,
as Pydantic AI's and AutoGen's do, is divided so that each can be revoked alone. A result answers
the nearest unanswered call with its id, because real transcripts reuse ids. No edge joins a Claude
Code subagent to its parent.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import rescind
from rescind_schema import limits, messages
from rescind_schema.api import commands
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec
from rescind_schema.stored.vocabulary import Effect
from rescind_services.importers import Options, Target
from rescind_services.importers.chats import (
    Conversation,
    File,
    Reader,
    Turn,
    adk,
    chatgpt,
    claude_code,
    groups,
    langfuse,
    lists,
    otlp,
    sharegpt,
    unread,
)
from rescind_services.importers.jsonfiles import read_values

#: In the order in which they are tried.
_READERS: tuple[Reader, ...] = (claude_code, chatgpt, sharegpt, otlp, langfuse, adk, lists)


def recognises(path: Path) -> bool:
    """This format is tried last, so that its errors explain a file that nothing can read."""
    return True


def load(paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
    left_out: Counter[str] = Counter()
    conversations = _distinct(list(_read(paths, options, left_out)))
    space = target.open()
    added = Counter(session=0, turn=0, action=0)
    # Each conversation is one write. All are rehearsed first, so that a refusal stores nothing.
    for stage, dry_run in (("Checking", True), ("Importing", False)):
        for done, conversation in enumerate(conversations, 1):
            imported = _send(space, conversation, options, dry_run=dry_run)
            if not dry_run:
                added.update(
                    session=imported.sessions, turn=imported.turns, action=imported.actions
                )
            target.progress(stage, done, len(conversations))
    target.name_left_out(left_out)
    if agents := sorted({t.speaker for each in conversations for t in each.turns if t.speaker}):
        target.warn(f"Taken for agents: {', '.join(map(repr, agents))}.")
    return dict(added)


def _read(
    paths: Sequence[Path], options: Options, left_out: Counter[str]
) -> Iterator[Conversation]:
    """A reader gets all its files at once, since one conversation may be spread over several."""
    files: dict[Reader, list[File]] = defaultdict(list)
    for file in (File(path, read_values(path)) for path in paths):
        files[next(reader for reader in _READERS if reader.recognises(file))].append(file)
    for reader, its_own in files.items():
        for conversation in reader.read(its_own, left_out):
            if options.owner and conversation.owner not in (None, options.owner):
                raise Invalid(
                    f"{conversation.place}: it belongs to {conversation.owner!r}, and --owner "
                    "would give it to another"
                )
            turns = groups.with_speakers(list(map(_checked, conversation.turns)), options.people)
            yield conversation._replace(turns=turns)


def _checked(turn: Turn) -> Turn:
    message = messages.as_dict(turn.message)
    unread.check(message, turn.place)
    if (size := len(codec.encode(message))) > limits.CONTENT_BYTES:
        raise Invalid(
            f"{turn.place}: it has {size:,} bytes, and a turn may have {limits.CONTENT_BYTES:,}"
        )
    return turn._replace(message=message)


def _distinct(conversations: list[Conversation]) -> list[Conversation]:
    """Of two with one name, the longer stands for both if it begins as the shorter does."""
    by_name: dict[str, Conversation] = {}
    for new in conversations:
        old = by_name.setdefault(new.name, new)
        shorter, longer = sorted((old, new), key=lambda each: len(each.turns))
        pairs = zip(shorter.turns, longer.turns, strict=False)
        if old.owner != new.owner or any(a.message != b.message for a, b in pairs):
            raise Invalid(
                f"{new.place}: another conversation, at {old.place}, is also named {new.name!r}; "
                "give each its own 'id'"
            )
        by_name[new.name] = longer
    return list(by_name.values())


def _send(
    space: rescind.Space, conversation: Conversation, options: Options, *, dry_run: bool
) -> commands.Imported:
    said = [turn.message for turn in conversation.turns]
    tools = {call.tool for message in said for call in messages.calls(message)}
    tools |= {call.tool for message in said for call, _ in messages.hosted(message)}
    patterns = {Effect.REVERSIBLE: options.reversible_tools, Effect.READ: options.read_tools}
    effects = {
        tool: effect
        for effect, listed in patterns.items()
        for tool in tools
        if any(fnmatchcase(tool, pattern) for pattern in listed)
    }
    try:
        return space.import_transcript(
            conversation.name,
            said,
            agent=options.agent,
            owner=conversation.owner or options.owner,
            effects=effects,
            failed_prefix=options.failed_prefix,
            dry_run=dry_run,
            speakers=[turn.speaker for turn in conversation.turns],
            times=[turn.time for turn in conversation.turns],
        )
    except Invalid as error:
        raise Invalid(f"{conversation.place}: {conversation.name!r}: {error}") from None
