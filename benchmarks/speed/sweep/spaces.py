"""The calls of `calls.py`, in a space and in one that has had ten times as much use."""

import asyncio
import gc
import inspect
import shutil
import time
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import ExitStack, chdir, closing
from functools import partial
from pathlib import Path
from typing import Any

from click.testing import CliRunner

import rescind
import rescind.aio
from benchmarks.speed.measure import Finding
from benchmarks.speed.sweep import calls
from benchmarks.speed.sweep.calls import Call, World
from rescind_services.cli import main
from rescind_services.gateway.server import running
from rescind_streams.embedded import Folder

_TRIES, _TARGET = 5, 13
#: For each call's name: what writes all that it needs, and returns the work to time.
Way = dict[str, Callable[[], Callable[[], object]]]


def _cases(world: World, prepare: Callable[[Call], Callable[[], object]]) -> Way:
    return {name: partial(lambda case: prepare(case(world)), c) for name, c in calls.SDK.items()}


def _blocking(ledger: rescind.Ledger) -> Way:
    world = World(ledger)

    def prepare(call: Call) -> Callable[[], object]:
        handle = getattr(world, call.on, None) or world.agent.session(call.on)

        def work() -> None:
            answer = getattr(handle, call.method)(*call.arguments, **call.options)
            if isinstance(answer, Iterator | rescind.Subscription):
                sum(1 for _ in answer)

        return work

    return _cases(world, prepare)


def _sdk(folder: Path, stack: ExitStack) -> Way:
    return _blocking(stack.enter_context(rescind.open(folder)))


def _http(folder: Path, stack: ExitStack) -> Way:
    url = stack.enter_context(running(stack.enter_context(closing(Folder(folder)))))
    return _blocking(stack.enter_context(rescind.open(url, timeout=600)))


async def _finished(answer: Any) -> Any:
    if isinstance(answer, AsyncIterable):
        return [None async for _ in answer]
    return await answer if inspect.isawaitable(answer) else answer


def _aio(folder: Path, stack: ExitStack) -> Way:
    run = stack.enter_context(asyncio.Runner()).run
    ledger = run(_finished(rescind.aio.open(folder)))
    stack.callback(lambda: run(ledger.close()))
    handles = {"ledger": ledger, "space": ledger.space()}
    handles["agent"] = agent = run(_finished(handles["space"].agent("a")))

    def prepare(call: Call) -> Callable[[], object]:
        handle = handles.get(call.on) or run(_finished(agent.session(call.on)))
        method = getattr(handle, call.method)
        return lambda: run(_finished(method(*call.arguments, **call.options)))

    return _cases(World(stack.enter_context(rescind.open(folder))), prepare)


def _command(folder: Path, stack: ExitStack) -> Way:
    """Without the time that Python takes to start."""
    world = World(stack.enter_context(rescind.open(folder)))
    stack.enter_context(chdir(folder))
    env = {"RESCIND_LEDGER": str(folder), "RESCIND_ARCHIVE_KEY": "5e" * 32}

    def invoke(words: list[str]) -> None:
        done = CliRunner().invoke(main, words, env=env, catch_exceptions=False)
        if done.exit_code > 1:
            raise AssertionError(f"{words}: {done.output}")

    return {
        name: partial(lambda words: partial(invoke, words(world)), words)
        for name, words in calls.COMMANDS.items()
    }


def _mcp(folder: Path, stack: ExitStack) -> Way:
    from anyio.from_thread import start_blocking_portal
    from mcp import Client

    from rescind_services.mcp.connections import Connections
    from rescind_services.mcp.server import build_server

    world = World(stack.enter_context(rescind.open(folder)))
    portal = stack.enter_context(start_blocking_portal())
    connecting = Client(build_server(Connections(world.agent)))
    client = stack.enter_context(portal.wrap_async_context_manager(connecting))

    def invoke(tool: str, arguments: dict[str, Any]) -> None:
        if (result := portal.call(client.call_tool, tool, arguments)).is_error:
            raise AssertionError(f"{tool}: {result.content}")

    return {
        name: partial(lambda tool, given: partial(invoke, tool, given(world)), name, given)
        for name, given in calls.MCP.items()
    }


_WAYS = {
    "the SDK": _sdk,
    "`rescind.aio`": _aio,
    "HTTP": _http,
    "the command": _command,
    "MCP": _mcp,
}


def cpu_of(work: Callable[[], object]) -> float:
    """The collector walks only what the work makes, or one try would pay for all before it."""
    gc.collect()
    gc.freeze()
    start = time.process_time()
    work()
    return time.process_time() - start


def _measure(way: Callable[[Path, ExitStack], Way], source: Path) -> dict[str, float]:
    folder = Path(shutil.copytree(source, source.with_name("copy")))
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        return {
            name: min(cpu_of(prepare()) for _ in range(_TRIES))
            for name, prepare in way(folder, stack).items()
        }


def tenfold_spaces(folder: Path, scale: float) -> Iterator[Finding]:
    few = max(int(100 * scale), 5)
    for sessions in (few, 10 * few):
        with rescind.open(folder / str(sessions)) as ledger:
            calls.live_long(ledger.space(), sessions)
    print("not timed:", *calls.untimed())
    for through, way in _WAYS.items():
        small, large = (_measure(way, folder / str(sessions)) for sessions in (few, 10 * few))
        ratios = {name: large[name] / small[name] for name in small}
        for name in sorted(ratios, key=ratios.__getitem__):
            print(f"{through}: {name}: {large[name] * 1e3:.1f} ms, {ratios[name]:.1f} times")
        worst = max(ratios, key=ratios.__getitem__)
        what = f"{through} after {10 * few:,} sessions, the worst of {len(ratios)} calls ({worst})"
        times = large[worst] * 1e3, f"after {few}", small[worst] * 1e3
        yield Finding(what, *times, "ms", at_most=_TARGET)
