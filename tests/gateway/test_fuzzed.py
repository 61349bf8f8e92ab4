"""schemathesis, from the gateway's own OpenAPI document: no 5xx, and replies fit the document.

RESCIND_FUZZ_EXAMPLES sets how many requests each operation gets in each mode.
"""

import os
import random
from contextlib import closing

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

import rescind
from rescind_schema.api.requests import Caller
from rescind_services.gateway import openapi
from rescind_services.gateway.server import running
from rescind_services.gateway.tokens import Tokens
from rescind_streams.embedded import Folder

EXAMPLES = int(os.environ.get("RESCIND_FUZZ_EXAMPLES", "5"))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
#: A stream has no end to wait for. Its own tests give it bad positions.
OPERATIONS = [each for each in openapi.catalogue() if not each.name.startswith("stream_")]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with closing(Folder(tmp_path_factory.mktemp("fuzzed"))) as folder:
        token = Tokens(folder.registry).issue(spaces=None).secret
        with running(folder) as url, requests.Session() as session:
            session.trust_env = False
            schema = schemathesis.openapi.from_dict(session.get(f"{url}/v1/openapi.json").json())
            headers = {"Authorization": f"Bearer {token}"}
            yield (
                schema,
                rescind.Ledger(folder),
                {"base_url": url, "session": session, "headers": headers},
            )


def furnish(space):
    """Random ids name nothing, so most requests are given these, to get past the lookups."""
    space.trust("clerk", 1)
    chat = space.agent("clerk").session("chat")
    wrong, sound = chat.remember_many([{"text": "wrong"}, {"text": "sound", "kind": "summary"}])
    turn = chat.add({"role": "user", "content": "hello"})
    action = chat.act("pay", basis=sound)
    tainted = space.agent("clerk").session("tainted")
    tainted.get(wrong)
    tainted.add({"role": "assistant", "content": "wrong"})
    space.revoke(wrong)
    transaction = space.agent("clerk").session("open").transaction()
    speakers = [
        {"agent": "clerk"},
        {"agent": "clerk", "session": chat.id},
        {"agent": "clerk", "session": tainted.id},
        {"agent": "clerk", "session": space.session("open").id, "transaction": transaction.id},
    ]
    return speakers, [wrong.id, sound.id, turn.id, action.id, space.grant("wire", by="dana").id]


def make_real(value, ids, chance):
    if isinstance(value, list):
        return [make_real(item, ids, chance) for item in value]
    if not isinstance(value, dict):
        return value
    real = {name: make_real(item, ids, chance) for name, item in value.items()}
    for name, item in real.items():
        if name in ("id", "record", "action", "replaces") and isinstance(item, str):
            real[name] = chance.choice(ids)
        elif name in ("records", "parents", "basis", "keep", "ids") and isinstance(item, list):
            real[name] = [chance.choice(ids) for _ in item]
    return real


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
def test_no_request_is_a_server_error(api, operation):
    schema, ledger, how = api
    speakers, ids = furnish(ledger.space(operation.name))
    operators = [{}, {"session": speakers[2]["session"]}]
    by_caller = {Caller.AGENT: speakers, Caller.OPERATOR: operators}
    chance = random.Random(operation.name)

    def fuzz(case):
        if operation.group in ("commands", "queries") and chance.random() < 0.9:
            case.path_parameters["space"] = operation.name
            if isinstance(case.body, dict):
                nobody = dict.fromkeys(["agent", "session", "transaction"])
                speaker = chance.choice(by_caller.get(operation.caller, speakers + operators))
                case.body = make_real(case.body, ids, chance) | nobody | speaker
        if operation.name == "wait" and isinstance(case.body, dict):
            case.body["seconds"] = 0
        case.call_and_validate(checks=CHECKS, **how)

    described = schema[operation.path][operation.method]
    negatable = "{" in operation.path or operation.method == "post"
    for mode in GenerationMode if negatable else [GenerationMode.POSITIVE]:
        settings(
            max_examples=EXAMPLES,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )(given(described.as_strategy(generation_mode=mode))(fuzz))()
