"""Running a healing step by step. The caller's models answer between the steps."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from rescind._client.channel import Channel
from rescind._handles.acting import Tool
from rescind._handles.judging import Judge, verdicts_of
from rescind._handles.rebuilds import Speaker, rebuild_memory, rebuild_session
from rescind.models import Model
from rescind_schema.api import commands, queries
from rescind_schema.api.healing import HealingProgress
from rescind_schema.api.records import Healing
from rescind_schema.errors import Error, NotFound

T = TypeVar("T")


def heal(
    channel: Channel,
    generate: Model | None,
    judge: Judge | None,
    tools: Mapping[str, Tool],
    **asked: Any,
) -> Healing:
    asked |= {"judged": judge is not None, "rebuilds": generate is not None}
    progress = channel.send(commands.Heal, **asked)
    verdicts: dict[str, bool] = {}
    tried: list[str] = []
    rebuilt: dict[str, None] = {}
    try:
        while progress.result is None:
            if progress.id:
                # The next step starts again from the first open case, and so needs no earlier ones.
                verdicts, tried = (
                    _from_first(progress, verdicts),
                    list(_from_first(progress, dict.fromkeys(tried))),
                )
            verdicts |= verdicts_of(judge, progress.to_judge) if judge else {}
            for memory in progress.to_rebuild:
                assert generate is not None
                for session in memory.sessions:
                    within = channel.within(session=session)
                    rebuild_session(
                        within, generate, tools, lambda _: Speaker(generate, tools), until=memory.id
                    )
                    rebuilt[session] = None
                rebuild_memory(channel, memory.id, generate, healing=progress.id)
                tried.append(memory.id)
            progress = channel.send(
                commands.Heal, **asked, resume=progress.id, verdicts=verdicts, tried=tried
            )
    except BaseException:
        # Otherwise it would wait for these models until its lease ran out.
        with suppress(Error):
            if progress.id:
                channel.send(commands.Heal, resume=progress.id, give_up=True)
        raise
    if generate is None or progress.result.dry_run:
        return progress.result
    return _with_sessions(channel, progress.result, list(rebuilt), generate, tools)


def _from_first(progress: HealingProgress, answers: dict[str, T]) -> dict[str, T]:
    cases = [case.id for case in progress.to_judge] + [case.id for case in progress.to_rebuild]
    first = min(map(_place, cases), default=0)
    return {name: answer for name, answer in answers.items() if _place(name) >= first}


def _place(public_id: str) -> int:
    return int(public_id.rpartition("-")[2])


def _with_sessions(
    channel: Channel,
    healing: Healing,
    begun: list[str],
    generate: Model,
    tools: Mapping[str, Tool],
) -> Healing:
    """Rebuild those that are still tainted. One with no turns keeps its context elsewhere."""
    untainted = dict.fromkeys(healing.sessions)
    for name in (*begun, *healing.tainted_sessions):
        with suppress(NotFound):
            info = channel.send(queries.GetSession, name=name)
            within = channel.within(session=info.id)
            if within.send(queries.ListTurns, last=1) or name in begun:
                rebuild_session(within, generate, tools, lambda _: Speaker(generate, tools))
                untainted[info.name] = None
    left = [name for name in healing.tainted_sessions if name not in untainted]
    return replace(healing, sessions=list(untainted), tainted_sessions=left)
