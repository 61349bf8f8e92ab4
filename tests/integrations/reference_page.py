"""Writes the lists of methods and commands in docs/reference.md from the code."""

import re
from pathlib import Path

import click

import rescind
from rescind_services.cli import main

PAGE = Path(__file__).resolve().parents[2] / "docs" / "reference.md"
SHARING = (rescind.Space, rescind.Agent, rescind.Session, rescind.Transaction)


def members(handle):
    return {name for name in dir(handle) if not name.startswith("_")}


def methods():
    reads = set.intersection(*map(members, SHARING))
    rows = {
        "`Ledger`": members(rescind.Ledger),
        "all of those below": reads,
        **{f"`{handle.__name__}`": members(handle) - reads for handle in SHARING},
    }
    yield from ("| Handle | Methods and properties |", "|---|---|")
    for handle, names in rows.items():
        yield f"| {handle} | {', '.join(f'`{name}`' for name in sorted(names))} |"


def commands(group=main, path="rescind"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            usage = " ".join([path, name, *command.collect_usage_pieces(context)[1:]])
            yield f"- `{usage}`: {command.get_short_help_str(limit=200)}"


def filled(page):
    lists = {"methods": methods, "commands": commands}
    return re.sub(
        r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)",
        lambda match: match[1] + "\n".join([*lists[match[2]](), match[3]]),
        page,
    )


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text("utf-8")), "utf-8")
