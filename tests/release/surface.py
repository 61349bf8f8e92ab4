"""What a program can depend on: names, arguments, flags, routes and fields.

`python -m tests.release.surface` prints that of whichever Rescind it imports. A surface maps each
*place*, such as an argument, to facts about it:

    of        the place that it belongs to
    needed    the caller has to give it
    takes     what a caller may give; this may grow
    gives     what a caller may get; this may shrink
    at most   an upper limit, which may rise
    at least  a lower limit, which may fall

Any other fact has to stay as it is.
"""

import enum
import inspect
import json
import pkgutil
import re
import typing
from importlib import import_module
from inspect import Parameter

import click
import msgspec

#: The modules whose `__all__` is public.
EXPORTING = [
    "rescind",
    "rescind.aio",
    "rescind.extraction",
    "rescind.guard",
    "rescind.langgraph",
    "rescind.models",
    "rescind.openai_agents",
    "rescind.prompt",
    "rescind_services.replay",
]
#: Classes that are not exported, but that public calls return.
RETURNED = [
    "rescind.rebuilding.Rebuilding",
    "rescind.subscription.Subscription",
    "rescind.aio.handles.Rebuilding",
    "rescind.aio.ledger.Subscription",
]
_HANDLES = re.compile(r"rescind(\.aio)?\.(Agent|Ledger|Session|Space|Transaction)")


def breaks(old, new):
    """Each place where a program for the `old` surface could fail on the `new`, and how."""
    found = {}
    for place, facts in old.items():
        if place not in new:
            if "of" not in facts or facts["of"] in new:
                found[place] = "is gone"
            continue
        for fact in facts.keys() | (new[place].keys() & {"needed", "at most", "at least"}):
            before, now = facts.get(fact), new[place].get(fact)
            if not _compatible(fact, before, now):
                found[place] = f"{fact}: was {before!r}, is {now!r}"
    for place in new.keys() - old.keys():
        if new[place].get("needed") and new[place]["of"] in old:
            found[place] = "is new, and has to be given"
    return found


def _compatible(fact, before, now):
    match fact:
        case "needed":
            return before or not now
        case "takes":
            return not now or set(before) <= set(now)
        case "gives":
            return bool(now) and set(now) <= set(before)
        case "at most":
            return now is None or (before is not None and now >= before)
        case "at least":
            return now is None or (before is not None and now <= before)
    return before == now


def _stated(**facts):
    return {fact.replace("_", " "): value for fact, value in facts.items() if value is not None}


def public_names():
    import rescind_schema

    names = [f"{module}.{name}" for module in EXPORTING for name in import_module(module).__all__]
    for found in pkgutil.walk_packages(rescind_schema.__path__, "rescind_schema."):
        source = inspect.getsource(import_module(found.name))
        defined = re.findall(r"(?m)^(?:class |def )([A-Za-z]\w*)|^([A-Za-z]\w+)(?::.+)? = ", source)
        names += [f"{found.name}.{name or constant}" for name, constant in defined]
    return names + RETURNED


def python(names):
    """The surface of those of these dotted names that exist."""
    places = {}
    for name in names:
        module, _, last = name.rpartition(".")
        try:
            value = getattr(import_module(module), last)
        except (ImportError, AttributeError):
            continue
        places |= _class(name, value) if inspect.isclass(value) else _member(name, value, None)
    return places


def _class(name, cls):
    places = {name: {}}
    if issubclass(cls, enum.Enum):
        return places | {f"{name}.{each.name}": {"of": name, "value": each.value} for each in cls}
    if issubclass(cls, Exception):
        places |= {f"{name} as {base.__name__}": {"of": name} for base in cls.__mro__[1:]}
    if not (_HANDLES.fullmatch(name) or name in RETURNED):
        places |= _arguments(name, cls)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("rescind")]
    protocols = ("__enter__", "__aenter__", "__iter__", "__aiter__", "__len__", "__call__")
    for member in dir(cls):
        if member in protocols or not member.startswith("_"):
            own = any(member in vars(base) for base in ours)
            places |= _member(f"{name}.{member}", getattr(cls, member) if own else None, name)
    return places


def _member(name, value, owner):
    if not inspect.isroutine(value) or inspect.ismethoddescriptor(value):
        return {name: _stated(of=owner)}
    facts = _stated(of=owner, awaited=inspect.iscoroutinefunction(value))
    # A program is written against the overloads, where there are any.
    return {name: facts} | _arguments(name, next(iter(typing.get_overloads(value)), value))


def _arguments(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # It is built in, as the constructors of most errors are.
        return {}
    places = {}
    for position, each in enumerate(parameters):
        if (
            each.kind is Parameter.VAR_KEYWORD
            and typing.get_origin(each.annotation) is typing.Unpack
        ):
            keywords = typing.get_args(each.annotation)[0].__annotations__
            places |= {f"{name}({word})": {"of": name, "named": True} for word in keywords}
        if each.kind in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL):
            places[f"{name}({each.kind.description})"] = {"of": name}
        elif each.name != "self":
            places[f"{name}({each.name})"] = _stated(
                of=name,
                needed=each.default is Parameter.empty,
                default=None if each.default is Parameter.empty else _plain(each.default),
                position=None if each.kind is Parameter.KEYWORD_ONLY else position,
                named=each.kind is not Parameter.POSITIONAL_ONLY or None,
            )
    return places


def _plain(default):
    if isinstance(default, msgspec.Struct):  # Its fields and their defaults are places too.
        return type(default).__name__
    return re.sub(r" at 0x\w+", "", repr(default))


def command_line(command=None, name="rescind", owner=None):
    if command is None:
        from rescind_services.cli import main as command

    context = click.Context(command)
    places = {name: _stated(of=owner)}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        default = each.to_info_dict()["default"]
        facts = _stated(
            of=name,
            needed=each.required,
            default=None if callable(default) or default is None else str(default),
            takes=[str(choice) for choice in getattr(each.type, "choices", ())] or None,
            variable=each.envvar,
            flag=getattr(each, "is_flag", False),
            repeats=each.multiple or each.nargs == -1 or None,
        )
        spellings = [*each.opts, *each.secondary_opts]
        for spelling in [f"#{arguments.index(each) + 1}"] if each in arguments else spellings:
            places[f"{name} {spelling}"] = facts
    for below in command.list_commands(context) if isinstance(command, click.Group) else ():
        places |= command_line(command.get_command(context, below), f"{name} {below}", name)
    return places


def http(document=None):
    if document is None:
        from rescind_services.gateway import openapi

        document = openapi.document()
    document = json.loads(json.dumps(document))

    def resolved(node):
        while "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            rest = {key: value for key, value in node.items() if key != "$ref"}
            node = document["components"][section][name] | rest
        return node

    def choices(schema):
        schema = resolved(schema)
        return (
            [c for each in schema["anyOf"] for c in choices(each)]
            if "anyOf" in schema
            else [schema]
        )

    def walk(place, owner, schema, sent, required):
        options = choices(schema)
        facts = _sent(options, required) if sent else _got(options, required)
        places[place] = {"of": owner} | facts
        for option in options:
            tags = option.get("properties", {}).get("type", {}).get("enum", ())
            within = f"{place}<{tags[0]}>" if len(tags) == 1 else place
            places.setdefault(within, {"of": place})
            for field, inner in option.get("properties", {}).items():
                walk(f"{within}.{field}", within, inner, sent, field in option.get("required", ()))
            for inner in (option.get("items"), option.get("additionalProperties")):
                if isinstance(inner, dict):
                    walk(f"{place}[]", place, inner, sent, False)

    places = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            places[route] = _stated(caller=operation.get("x-caller"))
            for each in map(resolved, operation.get("parameters", ())):
                place = f"{route} {each['in']} {each['name']}"
                walk(place, route, each["schema"], True, each["required"])
            for media, body in operation.get("requestBody", {}).get("content", {}).items():
                walk(f"{route} takes {media}", route, body["schema"], True, True)
            for status, reply in operation["responses"].items():
                for media, body in resolved(reply).get("content", {}).items():
                    walk(f"{route} {status} {media}", route, body["schema"], False, True)
    return places


def _sent(options, required):
    """A field's default is that of its request in `rescind_schema`, and is compared there."""

    def limit(*words):
        return next((each[word] for each in options for word in words if word in each), None)

    takes = [value for each in options for value in each.get("enum", [each.get("type")])]
    return _stated(
        needed=required,
        takes=None if None in takes else takes,
        at_most=limit("maximum", "exclusiveMaximum", "maxLength", "maxItems"),
        at_least=limit("minimum", "exclusiveMinimum", "minLength", "minItems"),
    )


def _got(options, required):
    """An enumeration may gain values, since new features need new reasons and kinds."""
    gives = ["string" if "enum" in each else each.get("type") for each in options]
    return _stated(gives=None if None in gives else gives, always=required or None)


if __name__ == "__main__":
    names = public_names()
    found = {"names": names, "python": python(names), "cli": command_line(), "http": http()}
    print(json.dumps(found))
