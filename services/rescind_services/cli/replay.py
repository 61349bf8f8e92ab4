"""`rescind replay`."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import click

import rescind
from rescind_services import replay as service
from rescind_services.cli import output
from rescind_services.cli.following import Following
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.telemetry import announce, log_option, metrics_option
from rescind_services.replay.backend import DEFAULT_BATCH, DEFAULT_CACHE_BYTES, Backend, Decoding
from rescind_services.replay.hosted import APIS, DEFAULT_TIMEOUT_SECONDS
from rescind_services.replay.worker import Outcome, Worker, left_to_rebuild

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
    help="exact computes, bit for bit, the session that never saw the fact. "
    "drafted is faster: it guesses from the old turns, and may round differently.",
)
@_option(
    "--max-new-tokens",
    type=_Count,
    default=Decoding.max_new_tokens,
    help="The most tokens in one turn.",
)
@_option("--temperature", type=float, default=0.0, help="0 is greedy.")
@_option("--seed", type=int, default=0, help="The seed for sampling.")
@_option(
    "--device", type=_Choice(["auto", "cpu", "cuda"]), default="auto", help="Where the model runs."
)
@_option(
    "--dtype",
    type=_Choice(["auto", "float32", "bfloat16", "float16"]),
    default="auto",
    help="auto is float32 on a CPU and bfloat16 on a GPU.",
)
@_option("--batch", type=_Count, default=DEFAULT_BATCH, help="Sessions to rebuild at once.")
@_option(
    "--cache-mib",
    type=_Count,
    default=DEFAULT_CACHE_BYTES // _MIB,
    help="Memory for the sessions' KV caches.",
)
@_option("--endpoint", metavar="URL", help="A model's API, up to /v1; key in RESCIND_MODEL_KEY.")
@_option(
    "--api",
    type=_Choice([*APIS, *service.SERVERS]),
    default="chat",
    help="What is at --endpoint. chat is any OpenAI-compatible server.",
)
@_option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_TIMEOUT_SECONDS,
    help="Seconds to wait for one answer from --endpoint.",
)
@_option("--any-model", is_flag=True, help="Use --model even if a session recorded another.")
@_option("--tools", type=Path, metavar="FILE", help="Tools' schemas, if a session recorded none.")
@_option("--memories/--no-memories", default=True, help="Also rebuild quarantined memories.")
@_option(
    "--follow", "following", is_flag=True, help="Keep running, and rebuild after each revocation."
)
@_option("--all-spaces", is_flag=True, help="Serve every space of the ledger.")
@_option("--group", default="replay", help="Workers of one group share the revocations.")
@_option(
    "--kafka",
    is_flag=True,
    help="Read revocations from Kafka (RESCIND_KAFKA), as a consumer group.",
)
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
    any_model: bool,
    max_new_tokens: int,
    temperature: float,
    seed: int,
    cache_mib: int,
    **model: Any,
) -> int:
    """Rebuild tainted sessions, and quarantined memories, with a model.

    A session gets the model, instructions, tools and decoding that it recorded; the options stand
    in for what it did not. Exits with 1 if one could not be rebuilt; `rescind pending` shows why.
    """
    if sessions and (following or all_spaces):
        raise rescind.Invalid("sessions cannot be named with --follow or --all-spaces")
    for option, given in {"kafka": kafka, "listen": listen, "metrics": metrics}.items():
        if given and not following:
            raise rescind.Invalid(f"--{option} needs --follow")
    if model["api"] != "chat" and not model["endpoint"]:
        raise rescind.Invalid("--api needs --endpoint")
    decoding, schemas = Decoding(max_new_tokens, temperature, seed), _read_tools(tools)
    ledger = invocation.ledger()

    def start_worker() -> Worker:
        backend = open_backend(cache_bytes=cache_mib * _MIB, **model)
        worker = Worker(
            ledger, backend, decoding, tools=schemas, memories=memories, any_model=any_model
        )
        return invocation.closing.enter_context(worker)

    if following:
        spaces = [] if all_spaces else [invocation.space_name]
        show = output.print_json if invocation.json else _print
        Following(spaces, group, kafka, listen, metrics).run(invocation, ledger, start_worker, show)
        return 0

    chosen = list(map(ledger.space, ledger.spaces())) if all_spaces else [invocation.space()]
    only = {chosen[0].session(name).id for name in sessions}
    done = []
    # Loading a model can mean a download, which is not worth it for nothing.
    if chosen := [s for s in chosen if any(left_to_rebuild(s, only, memories=memories))]:
        worker = start_worker()
        for space in chosen:
            for outcome in worker.repairing(space, only=only):
                done.append(outcome)
                if not invocation.json:
                    _print(outcome)
    if invocation.json or not done:
        invocation.report(done, lambda: output.say("Nothing to rebuild."))
    return FOUND_SOMETHING if any(outcome.failure for outcome in done) else 0


def open_backend(
    model: str,
    endpoint: str | None = None,
    batch: int = DEFAULT_BATCH,
    api: str = "chat",
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    **local: Any,
) -> Backend:
    """`local` holds the options of `load`, which mean nothing to an endpoint."""
    key = os.environ.get("RESCIND_MODEL_KEY")
    if endpoint and api in service.SERVERS:
        named = None if model == service.DEFAULT_MODEL else model
        return service.connect(api, endpoint, named, api_key=key, batch=batch, timeout=timeout)
    if endpoint:
        return service.Hosted(endpoint, model, key, batch, api=api, timeout=timeout)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    announce(f"Loading {output.printable(model)}")
    return service.load(model, batch=batch, **local)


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


def _print(outcome: Outcome) -> None:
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
        if made.cache:
            parts.append(f"old cache {made.cache}")
        if made.calls_replayed or made.calls_withheld:
            parts.append(
                f"tool calls: {made.calls_replayed} replayed, {made.calls_withheld} withheld"
            )
        output.say(f"{name}: rebuilt from turn {made.first_tainted_turn}; {'; '.join(parts)}")
    else:
        output.say(f"{name}: rebuilt from clean sources as {outcome.replacement}")
