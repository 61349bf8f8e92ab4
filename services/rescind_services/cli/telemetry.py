"""The options by which a service is watched."""

import click

from rescind_services.telemetry import logs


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
