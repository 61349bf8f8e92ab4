"""Runs the stories in `scenarios/`.

A line is a statement of the SDK, and may end in `=> what it gives`. Records show under the names
that they were given. Each `## heading` starts afresh, with the lines above the first one.
"""

import ast
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import rescind

FOLDER = Path(__file__).with_name("scenarios")
FAMILIES = {
    "polluted_tool_result",
    "stale_late_write",
    "dirty_read",
    "semantic_conflict",
    "permission_laundering",
    "failed_cascade",
    "uncited_retelling",
    "retried_stale_write",
}


def stories():
    for path in sorted(FOLDER.rglob("*.txt")):
        setting, *sections = path.read_text(encoding="utf-8").split("\n## ")
        for section in sections:
            title, _, lines = section.partition("\n")
            name = f"{path.relative_to(FOLDER).with_suffix('')}: {title}"
            yield pytest.param(f"{setting}\n{lines}", id=name)


def play(story, space):
    ran = []
    names = {
        "space": space,
        "ran": ran,
        "run": lambda **arguments: ran.append(arguments) or "ok",
        "days": lambda n: datetime.now(UTC) + timedelta(days=n),
        "user": lambda text: {"role": "user", "content": text},
        "model": lambda text: {"role": "assistant", "content": text},
    }
    for line in map(str.strip, story.splitlines()):
        if not line or line.startswith("#"):
            continue
        code, arrow, expected = line.partition("=>")
        statement = ast.parse(code.strip()).body[0]
        target = statement.targets[0].id if isinstance(statement, ast.Assign) else None
        try:
            value = eval(ast.unparse(statement.value), names)
            got = (
                value.state if target and isinstance(value, rescind.Record) else show(value, names)
            )
        except rescind.Error as error:
            if not arrow:
                raise
            value = getattr(error, "record", None)
            got = f"{type(error).__name__} {getattr(error, 'reason', '')}".strip()
        if target:
            names[target] = value
        assert not arrow or got == expected.strip(), line


def show(value, names):
    called = {each.id: name for name, each in names.items() if isinstance(each, rescind.Record)}
    if isinstance(value, rescind.Record):
        return called.get(value.id, value.text)
    if isinstance(value, list | tuple):
        return f"[{', '.join(sorted(show(item, names) for item in value))}]"
    if hasattr(value, "compensations"):
        lists = {
            name: getattr(value, name)
            for name in value.__struct_fields__
            if name not in ("used", "tainted")
        }
        shown = [f"{k}={show(v, names)}" for k, v in lists.items() if v and isinstance(v, list)]
        return " ".join(shown) or "nothing"
    if isinstance(value, str):
        return called.get(value, str(value))
    return getattr(value, "name", None) or str(value)


@pytest.mark.parametrize("story", list(stories()))
def test_scenario(story, space):
    assert "=>" in story
    play(story, space)


def test_every_family_has_traps_and_controls():
    for family in FAMILIES:
        assert {path.stem for path in (FOLDER / family).iterdir()} == {"traps", "controls"}


def test_the_runner_catches_a_wrong_expectation(space):
    with pytest.raises(AssertionError):
        play('note = space.agent("a").remember("x") => action_safe', space)
