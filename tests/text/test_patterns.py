"""Every pattern in the source takes linear time, and matches alike in every supported Python."""

import ast
import re
import time
from importlib import import_module
from pathlib import Path
from re import _parser

import pytest

ROOT = Path(__file__).resolve().parents[2]
_SHORT, _LONG = 300, 6000
_UNITS = ["a", "1", "A", " ", "\n", "a1", "a ", "1 ", "1,", "1.", "a.", "a-", "<a", "京", '"', "\\"]


def patterns():
    """Each compiled pattern that a module holds, also inside a table, with the ways it is used."""
    for folder in ("schema", "streams", "sdk", "services"):
        for file in sorted((ROOT / folder).rglob("*.py")):
            if "re.compile" in (source := file.read_text(encoding="utf-8")):
                name = ".".join(file.relative_to(ROOT / folder).with_suffix("").parts)
                module = import_module(name.removesuffix(".__init__"))
                uses = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Attribute)]
                for variable, value in vars(module).items():
                    ways = {n.attr for n in uses if ast.unparse(n.value) == variable}
                    yield from ((f"{name}.{variable}", *each) for each in _within(value, ways))


def _within(value, ways):
    if isinstance(value, re.Pattern):
        yield value, bool(ways - {"match", "fullmatch", "pattern"})
    elif isinstance(getattr(value, "__self__", None), re.Pattern):
        yield from _within(value.__self__, {value.__name__})
    elif isinstance(value, tuple):
        for item in value:
            yield from _within(item, ways)


def slow_texts(pattern, searches):
    """The texts for which twenty times the length takes over a hundred times as long."""
    run = (lambda text: sum(1 for _ in pattern.finditer(text))) if searches else pattern.fullmatch

    def seconds(unit, length):
        text, start = unit * (length // len(unit)) + "\x00!", time.process_time()
        run(text)
        return time.process_time() - start

    def is_slow(unit):
        return seconds(unit, _LONG) > 100 * seconds(unit, _SHORT) + 0.02

    own = re.findall(r"[^\\\w()\[\]|?*+^${}]|[a-z]{3,}", pattern.pattern)[:24]
    units = dict.fromkeys([*_UNITS, *own, *(f"{each}a" for each in own)])
    return [unit for unit in units if all(is_slow(unit) for _ in range(3))]


@pytest.mark.slow
def test_every_pattern_is_linear():
    found = [each for each in patterns() if isinstance(each[1].pattern, str)]
    assert len(found) > 30
    slow = {name: texts for name, *use in found if (texts := slow_texts(*use))}
    assert slow == {}


def test_a_quadratic_pattern_is_caught():
    assert "1" in slow_texts(re.compile(r"[^@]*\d[^@]*(?=@)"), searches=False)


def is_misread(tree):
    """Before 3.11.5, a possessive repeat loses its place when a longer group fails part-way."""
    if isinstance(tree, tuple) and tree[:1] == (_parser.POSSESSIVE_REPEAT,):
        body = tree[1][2]
        if body.getwidth() != (1, 1) and [code for code, _ in body] != [_parser.ATOMIC_GROUP]:
            return True
    return isinstance(tree, tuple | list | _parser.SubPattern) and any(map(is_misread, tree))


def test_a_group_that_is_repeated_possessively_is_atomic():
    trees = [(name, _parser.parse(each.pattern, each.flags)) for name, each, _ in patterns()]
    assert [name for name, tree in trees if is_misread(tree)] == []
    assert is_misread(_parser.parse(r"x|\d(?:,\d)*+"))
