"""`rescind backup` and `rescind restore`."""

import os
from functools import partial
from pathlib import Path

import click

from rescind_schema.errors import Invalid
from rescind_services.cli import output, progress
from rescind_services.cli.invocation import FOUND_SOMETHING, Invocation, subcommand
from rescind_services.cli.sites import cluster_option, open_site
from rescind_services.cli.telemetry import log_option
from rescind_services.importers.archive import KEY_VARIABLE
from rescind_streams.transfer import archive
from rescind_streams.transfer.backup import Restored, back_up, read_erasures, restore


@subcommand("backup")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@cluster_option
@log_option
def backup(invocation: Invocation, folder: Path, cluster: bool) -> None:
    """Bring a back-up of every space up to date, encrypted under RESCIND_ARCHIVE_KEY.

    Whatever has been erased since the last run is also removed from the back-up.
    """
    key = _key()
    site, visit = open_site(invocation, cluster), None
    if cluster:
        from rescind_streams.cluster import Cluster, spool

        assert isinstance(site, Cluster)
        visit = partial(spool.by_partition, site)
    with progress.shown(in_logs=False) as report:
        saved = back_up(site, folder, key, visit, report)
    entries = sum(each.entries for each in saved)
    said = f"{folder} holds {output.count(len(saved), 'space')}, with {entries:,} entries in all."
    invocation.report(saved, lambda: output.say(said))


@subcommand("restore")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@cluster_option
@click.option(
    "--erasures",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="A newer erasures.jsonl, or events as JSON lines. What they erased is not restored.",
)
def restore_backup(
    invocation: Invocation, folder: Path, cluster: bool, erasures: tuple[Path, ...]
) -> int:
    """Restore a back-up into an empty ledger, and audit it. Tokens have to be issued again."""
    key, later = _key(), read_erasures(erasures)
    with progress.shown(in_logs=False) as report:
        restored = restore(open_site(invocation, cluster, create=True), folder, key, later, report)
    invocation.report(restored, lambda: _print_restored(restored))
    return FOUND_SOMETHING if any(each.violations for each in restored) else 0


def _key() -> bytes:
    if not (text := os.environ.get(KEY_VARIABLE)):
        raise Invalid(
            f"set {KEY_VARIABLE} to the back-up's key; `openssl rand -hex 32` makes a new one"
        )
    return archive.parse_key(text)


def _print_restored(restored: list[Restored]) -> None:
    rows = (
        (each.space, f"{each.entries:,}", each.withheld, "; ".join(each.violations) or "clean")
        for each in restored
    )
    output.print_table(None, ("space", "entries", "keys withheld", "audit"), rows)
