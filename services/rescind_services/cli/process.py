"""`rescind process`."""

import logging
from contextlib import closing

import click

from rescind_schema import extras
from rescind_schema.hosts import url_of
from rescind_services.cli import output
from rescind_services.cli.heap import collect_seldom
from rescind_services.cli.invocation import Invocation, from_the_environment, subcommand
from rescind_services.cli.telemetry import log_option
from rescind_services.telemetry import logs


@from_the_environment
@subcommand("process")
@click.option("--host", default="127.0.0.1", show_default=True, help="Where the probes listen.")
@click.option("--port", type=click.IntRange(0, 65535), default=8421, show_default=True)
@log_option
def process(invocation: Invocation, host: str, port: int) -> None:
    """Keep a cluster's views, publish its topics, and finish its repairs.

    The environment names the servers. /healthz, /readyz and /metrics are served on --port.
    """
    extras.require("cluster", "faust", "kafka", "cassandra", "prometheus_client")
    from rescind_services.telemetry.exposition import exposing, new_registry
    from rescind_streams.cluster import Cluster
    from rescind_streams.processors import app
    from rescind_streams.processors.processor import Processor

    if not logs.configured():
        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        logging.getLogger("rescind_streams").setLevel(logging.INFO)
    keep, registry = invocation.closing.enter_context, new_registry()
    cluster = keep(Cluster.from_environment())
    processor = keep(closing(Processor(cluster, registry)))
    probes = {"/healthz": processor.alive, "/readyz": processor.ready}
    url = url_of(host, keep(exposing(f"{host}:{port}", registry, probes)))

    def started() -> None:
        invocation.report({"url": url}, lambda: output.say(f"Processing. Probes are on {url}"))

    collect_seldom()
    app.run(cluster.settings, processor, started)
