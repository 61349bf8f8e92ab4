"""`rescind cluster`."""

import logging
from pathlib import Path

import click

from rescind_schema import extras
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, from_the_environment, subcommand
from rescind_services.cli.telemetry import log_option


@click.group("cluster")
def cluster() -> None:
    """Set up and look after Kafka and Cassandra, as the environment names them."""
    # The drivers report every attempt to connect, and we report how it ended.
    for driver in ("kafka", "cassandra"):
        logging.getLogger(driver).setLevel(logging.CRITICAL)


@subcommand("setup")
@log_option
def setup(invocation: Invocation) -> None:
    """Create or upgrade the topics and tables, then check them all. Safe to repeat."""
    from rescind_streams.cluster import Settings
    from rescind_streams.cluster.setup import set_up

    set_up(Settings.from_environment())
    _check(invocation)


@subcommand("check")
def check(invocation: Invocation) -> None:
    """Make the checks that gateways and processors make when they start."""
    _check(invocation)


@subcommand("rebuild")
@click.option(
    "--adopt-log",
    is_flag=True,
    help="The log's topic was created again from a whole copy of the one that was set up.",
)
@log_option
def rebuild(invocation: Invocation, adopt_log: bool) -> None:
    """Empty the views and fill them from the log, deleting every erased key once more."""
    from rescind_streams.cluster import Cluster, Settings, setup
    from rescind_streams.processors import rebuild

    settings = Settings.from_environment()
    setup.restore_views(settings, adopt_log=adopt_log)
    with Cluster(settings) as connected:
        records = rebuild.rebuild(connected)
    invocation.report(
        {"records": records}, lambda: output.say(f"Rebuilt the views from {records:,} records.")
    )


@subcommand("rotate")
@log_option
def rotate(invocation: Invocation) -> None:
    """Wrap every key by the first key in RESCIND_MASTER_KEY.

    Before this, give the new key to every gateway and processor, beside the old one.
    """
    from rescind_streams.cluster import Cluster, rotation

    with Cluster.from_environment() as connected:
        count = rotation.rotate(connected)
    done = f"Wrapped {count:,} keys anew. Only the first master key is needed from now on."
    invocation.report({"wrapped": count}, lambda: output.say(done))


@subcommand("local")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".cluster",
    show_default=True,
    help="Where data and logs are kept from one run to the next.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8750, show_default=True)
@click.option("--brokers", type=click.IntRange(1, 5), default=1, help="Used in a new folder.")
def local(invocation: Invocation, folder: Path, port: int, brokers: int) -> None:
    """Run Kafka, Cassandra, a processor and a gateway on loopback, until Ctrl-C."""
    extras.require("cluster", "kafka", "cassandra", "faust", "uvicorn")
    from rescind_services.local.whole import interruptible, whole_cluster

    def say(news: str) -> None:
        click.echo(news, err=True)

    with interruptible(), whole_cluster(folder, port, brokers, say) as running:
        exports = f"export RESCIND_LEDGER={running.url}\nexport RESCIND_TOKEN={running.token}"
        facts = {"url": running.url, "token": running.token, "environment": str(running.variables)}
        invocation.report(facts, lambda: click.echo(exports))
        say(f"Ready. The servers' addresses are in {running.variables}. Ctrl-C stops everything.")
        running.watch()


for _command in (setup, check, rebuild, rotate, local):
    cluster.add_command(from_the_environment(_command))


def _check(invocation: Invocation) -> None:
    from rescind_streams.cluster import Cluster

    with Cluster.from_environment() as connected:
        name, partitions = connected.settings.namespace, connected.partitions
    invocation.report(
        {"namespace": name, "partitions": partitions},
        lambda: output.say(f"The cluster '{name}' is ready, with {partitions} partitions."),
    )
