"""How a service is watched: its options, and what it says of itself."""

import logging

import click

from rescind_services.telemetry import logs

_log = logging.getLogger(__name__)


def _choose_log(context: click.Context, option: click.Parameter, value: str) -> None:
    if value == "json":
        logs.configure()


log_option = click.option(
    "--log",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="RESCIND_LOG",
    show_envvar=True,
    expose_value=False,
    callback=_choose_log,
    help="json writes one line an event to standard error, and never any content.",
)
metrics_option = click.option(
    "--metrics", metavar="[HOST:]PORT", help="Serve Prometheus metrics there, without a token."
)


def announce(text: str) -> None:
    if logs.configured():
        _log.info("%s", text)
    else:
        click.echo(text, err=True)
