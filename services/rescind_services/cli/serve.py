"""`rescind serve`."""

from pathlib import Path

import click

from rescind_schema import extras
from rescind_schema.errors import Invalid
from rescind_schema.limits import MIB
from rescind_services.cli import output
from rescind_services.cli.heap import collect_seldom, share_one_heap
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.sites import cluster_option, open_site
from rescind_services.cli.telemetry import log_option, metrics_option

_file = click.Path(exists=True, dir_okay=False, path_type=Path)
_positive = click.IntRange(min=1)
#: Requests a second.
rate_type = click.FloatRange(0.001, 1e9)


@subcommand("serve")
@cluster_option
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs tokens.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8750,
    show_default=True,
    help="0 takes any free port.",
)
@click.option("--auth", is_flag=True, help="Require tokens even before the first is issued.")
@click.option("--tls-cert", type=_file, help="A certificate chain, in PEM.")
@click.option("--tls-key", type=_file, help="Its private key, in PEM.")
@click.option(
    "--embedder",
    envvar="RESCIND_EMBEDDER",
    metavar="MODEL",
    help="Recall by meaning too: 'default' or a model.",
)
@click.option(
    "--reranker",
    envvar="RESCIND_RERANKER",
    metavar="MODEL",
    help="Rerank what is recalled: 'default' or a model.",
)
@click.option(
    "--webhooks-to",
    multiple=True,
    envvar="RESCIND_WEBHOOKS_TO",
    metavar="ORIGIN",
    help="Allow webhooks to an origin, such as https://*.example.com. Repeat for more.",
)
@click.option("--max-requests", type=_positive, default=256, help="Requests in progress at once.")
@click.option(
    "--token-requests",
    type=_positive,
    help="Requests in progress for one token. By default, 3/4 of --max-requests.",
)
@click.option("--token-rate", type=rate_type, help="Requests per second for one token.")
@click.option("--max-spaces", type=_positive, default=256, help="Spaces held open at once.")
@click.option("--spaces-mib", type=_positive, default=2048, help="Memory for the open spaces.")
@click.option("--requests-mib", type=_positive, default=384, help="Memory for large requests.")
@click.option(
    "--drain-seconds",
    type=click.FloatRange(0, 3600),
    default=0.0,
    help="After SIGTERM, fail readiness and go on serving for this long.",
)
@metrics_option
@log_option
def serve(
    invocation: Invocation,
    cluster: bool,
    host: str,
    port: int,
    auth: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
    embedder: str | None,
    reranker: str | None,
    webhooks_to: tuple[str, ...],
    max_requests: int,
    token_requests: int | None,
    token_rate: float | None,
    max_spaces: int,
    spaces_mib: int,
    requests_mib: int,
    drain_seconds: float,
    metrics: str | None,
) -> None:
    """Serve every space of a ledger over HTTP."""
    extras.require("server", "starlette", "uvicorn", "prometheus_client")
    share_one_heap()
    from rescind_services.gateway.capacity import Capacity
    from rescind_services.gateway.gateway import Gateway
    from rescind_services.gateway.server import Server
    from rescind_services.telemetry.exposition import exposing
    from rescind_services.telemetry.gateway import GatewayMetrics
    from rescind_streams.search.models import Models

    if (tls_cert is None) != (tls_key is None):
        raise Invalid("give both --tls-cert and --tls-key, or neither")
    meters = GatewayMetrics()
    gateway = Gateway(
        open_site(invocation, cluster, create=True),
        authenticate=auth,
        capacity=Capacity(
            requests=max_requests,
            spaces=max_spaces,
            spaces_bytes=spaces_mib * MIB,
            requests_bytes=requests_mib * MIB,
            token_requests=token_requests,
            token_rate=token_rate,
        ),
        models=Models.chosen(embedder, reranker),
        engine=meters.engine,
        webhooks_to=webhooks_to,
    )
    tls = (tls_cert, tls_key) if tls_cert and tls_key else None
    server = Server(
        gateway, host, port, tls=tls, drain_seconds=drain_seconds, around=meters.middleware
    )
    if metrics:
        invocation.closing.enter_context(exposing(metrics, meters.registry))
        invocation.closing.enter_context(meters.watching(gateway))
    tokens = gateway.needs_tokens()
    who = "Requests need a token." if tokens else "No tokens: any local program is the operator."
    invocation.report(
        {"url": server.url, "tokens": tokens}, lambda: output.say(f"Serving on {server.url}\n{who}")
    )
    collect_seldom()
    server.serve_until_stopped()
