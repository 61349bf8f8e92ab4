"""`rescind replay`."""

import json
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import click

import rescind
from rescind_schema.extras import require
from rescind_services import replay as service
from rescind_services.cli import output
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.telemetry import log_option, metrics_option
from rescind_services.replay.backend import DEFAULT_BATCH, DEFAULT_CACHE_BYTES, Backend, Decoding
from rescind_services.replay.following import Feed, follow
from rescind_services.replay.worker import Outcome, Worker
from rescind_services.telemetry import logs

_log = logging.getLogger(__name__)
_MIB = 1 << 20
_Choice, _Count = click.Choice, click.IntRange(min=1)
_option = partial(click.option, show_default=True)


@subcommand("replay")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@_option("--model", default=service.DEFAULT_MODEL, help="A model's name or folder.")
@_option(
    "--mode",
    type=_Choice(["exact", "drafted"]),
    default="exact",
    help="exact has a twin's bits; drafted is faster, guessing from the old turns.",
)
@_option("--max-new-tokens", type=_Count, default=Decoding.max_new_tokens, help="For each turn.")
@_option("--temperature", type=float, default=0.0, help="0 is greedy.")
@_option("--seed", type=int, default=0, help="For sampling.")
@_option("--device", type=_Choice(["auto", "cpu", "cuda"]), default="auto")
@_option(
    "--dtype",
    type=_Choice(["auto", "float32", "bfloat16", "float16"]),
    default="auto",
    help="auto is float32 on a CPU and bfloat16 on a GPU.",
)
@_option("--batch", type=_Count, default=DEFAULT_BATCH, help="Sessions to rebuild at once.")
@_option("--cache-mib", type=_Count, default=DEFAULT_CACHE_BYTES // _MIB, help="For KV caches.")
@_option("--endpoint", metavar="URL", help="An OpenAI-compatible API; key in RESCIND_MODEL_KEY.")
@_option("--tools", type=Path, metavar="FILE", help="The tools' JSON schemas, for the model.")
@_option("--memories/--no-memories", default=True, help="Also rebuild quarantined memories.")
@_option("--follow", "following", is_flag=True, help="Keep going, as revocations come.")
@_option("--all-spaces", is_flag=True, help="Serve every space of the ledger.")
@_option("--group", default="replay", help="Workers of one group share the revocations.")
@_option("--kafka", is_flag=True, help="Share them as a consumer group, at RESCIND_KAFKA.")
@_option(
    "--listen",
    metavar="[HOST:]PORT",
    help="With --follow, serve live turns to holders of RESCIND_WORKER_TOKEN.",
)
@metrics_option
@log_option
def replay(
    invocation: Invocation,
    sessions: tuple[str, ...],
    following: bool,
    all_spaces: bool,
    group: str,
    kafka: bool,
    listen: str | None,
    metrics: str | None,
    tools: Path | None,
    memories: bool,
    max_new_tokens: int,
    temperature: float,
    seed: int,
    **model: Any,
) -> int:
    """Rebuild tainted sessions, and quarantined memories, with a model.

    Exits with 1 if one could not be rebuilt; `rescind pending` then shows why.
    """
    if sessions and (following or all_spaces):
        raise rescind.Invalid("sessions cannot be named with --follow or --all-spaces")
    for option, given in {"kafka": kafka, "listen": listen, "metrics": metrics}.items():
        if given and not following:
            raise rescind.Invalid(f"--{option} needs --follow")
    decoding, schemas = Decoding(max_new_tokens, temperature, seed), _read_tools(tools)
    ledger = invocation.ledger()

    def start() -> Worker:
        worker = Worker(ledger, _backend(**model), decoding, tools=schemas, memories=memories)
        return invocation.closing.enter_context(worker)

    if following:
        spaces = [] if all_spaces else [invocation.space_name]
        feed: Feed = ledger.subscribe("revocations", group=group, spaces=spaces or None)
        if kafka:
            feed = invocation.closing.enter_context(_consumer_group(group, spaces))
        listener = invocation.closing.enter_context(_bind(listen)) if listen else None
        feed, report = _watched(invocation, feed, metrics)
        return _follow(invocation, start(), feed, spaces, listener, report)

    chosen = list(map(ledger.space, ledger.spaces())) if all_spaces else [invocation.space()]
    only = {chosen[0].session(name).id for name in sessions}
    # Loading a model can mean a download, which is not worth it for nothing.
    chosen = [space for space in chosen if _has_work(space, only, memories)]
    worker = start() if chosen else None
    outcomes = (o for space in chosen if worker for o in worker.repairing(space, only=only))
    done = list(outcomes) if invocation.json else [_print(outcome) for outcome in outcomes]
    if invocation.json or not done:
        invocation.report(done, lambda: output.say("Nothing to rebuild."))
    return FOUND_SOMETHING if any(outcome.failure for outcome in done) else 0


def _has_work(space: rescind.Space, only: set[str], memories: bool) -> bool:
    pending = space.pending()
    if only:
        return any(info.id in only for info in pending.sessions)
    tainted = (record.reason is rescind.Reason.BAD_PARENT for record in pending.quarantined)
    return bool(pending.sessions) or (memories and any(tainted))


def _backend(model: str, endpoint: str | None, cache_mib: int, **local: Any) -> Backend:
    if endpoint:
        return service.Hosted(endpoint, model, os.environ.get("RESCIND_MODEL_KEY"), local["batch"])
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    _announce(f"Loading {output.printable(model)}")
    return service.load(model, cache_bytes=cache_mib * _MIB, **local)


def _read_tools(path: Path | None) -> list[dict[str, Any]]:
    if path is None:
        return []
    try:
        schemas = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise rescind.Invalid(f"cannot read the tools in {path}: {error}") from None
    if not isinstance(schemas, list) or not all(isinstance(each, dict) for each in schemas):
        raise rescind.Invalid(f"{path} must hold a JSON list of tools, as OpenAI's API takes them")
    return schemas


def _consumer_group(group: str, spaces: list[str]) -> AbstractContextManager[Feed]:
    require("cluster", "kafka")
    from rescind_streams.cluster.revocations import RevocationFeed
    from rescind_streams.cluster.settings import Brokers

    brokers = Brokers.from_environment()
    # A worker passes over other spaces' messages, so it must not share a group with theirs.
    return RevocationFeed(brokers, ".".join([brokers.namespace, group, *spaces]))


def _bind(address: str) -> socket.socket:
    require("server", "starlette", "uvicorn")
    if not os.environ.get("RESCIND_WORKER_TOKEN"):
        raise rescind.Invalid("--listen needs a secret for its callers in RESCIND_WORKER_TOKEN")
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        raise rescind.Invalid(f"cannot listen on {address}: {error}") from None


def _watched(
    invocation: Invocation, feed: Feed, metrics: str | None
) -> tuple[Feed, Callable[[Outcome], object]]:
    """The feed to follow, and what to do with each outcome."""
    show = _log_outcome if logs.configured() else output.print_json if invocation.json else _print
    if not metrics:
        return feed, show
    require("server", "prometheus_client")
    from rescind_services.telemetry.exposition import exposing
    from rescind_services.telemetry.worker import WorkerWatch

    watch = WorkerWatch(feed)
    invocation.closing.enter_context(exposing(metrics, watch.registry, watch.probes))
    return watch, lambda outcome: show(watch.note(outcome))


def _follow(
    invocation: Invocation,
    worker: Worker,
    feed: Feed,
    spaces: list[str],
    listener: socket.socket | None,
    report: Callable[[Outcome], object],
) -> int:
    if listener:
        from rescind_services.replay.live import serving

        token = os.environ["RESCIND_WORKER_TOKEN"]
        invocation.closing.enter_context(serving(worker, token, listener))
        host, port = listener.getsockname()[:2]
        _announce(f"Serving turns at http://{host}:{port}/v1")
    _announce("Following revocations")
    # A rebuild writes nothing until it commits, so stopping at once loses only time.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for outcome in follow(worker, feed, threading.Event(), spaces):
            report(outcome)
    except KeyboardInterrupt:
        _announce("Stopping")
        # Leaving by an exception keeps the feed from acknowledging what was still under way.
        sys.exit(0)
    return 0


def _announce(text: str) -> None:
    if logs.configured():
        _log.info("%s", text)
    else:
        click.echo(text, err=True)


def _log_outcome(outcome: Outcome) -> None:
    """A session's name and the cause of a failure are content; `rescind pending` shows them."""
    level = logging.WARNING if outcome.failure else logging.INFO
    verdict = "not rebuilt" if outcome.failure else "rebuilt"
    _log.log(level, verdict, extra={"fields": {"space": outcome.space, "id": outcome.id}})


def _print(outcome: Outcome) -> Outcome:
    name = output.printable(outcome.session or outcome.id)
    if outcome.failure:
        output.say(f"{name}: not rebuilt: {output.printable(outcome.failure)}", "red")
    elif made := outcome.certificate:
        parts = [f"{output.count(made.turns_generated, 'turn')} generated"]
        if outcome.turns_cut_short:
            parts[0] += f" ({outcome.turns_cut_short} cut short by --max-new-tokens)"
        if made.tokens_recomputed:
            parts.append(
                f"{made.tokens_reused:,} tokens reused, {made.tokens_recomputed:,} computed"
            )
        if made.calls_replayed or made.calls_withheld:
            parts.append(
                f"tool calls: {made.calls_replayed} replayed, {made.calls_withheld} withheld"
            )
        output.say(f"{name}: rebuilt from turn {made.first_tainted_turn}; {'; '.join(parts)}")
    else:
        output.say(f"{name}: rebuilt from clean sources as {outcome.replacement}")
    return outcome
