"""What a token allows, and for how long."""

import re
import time
from datetime import timedelta

import pytest

import rescind
from rescind_schema.api.requests import Caller
from rescind_services.gateway import openapi

pytestmark = pytest.mark.usefixtures("quick_withdrawal")


@pytest.fixture
def operator(served):
    space = served.open(served.token()).space("shop")
    space.trust("bank", 0.95)
    space.agent("clerk", roles=["desk"], sources=["till"], risk="medium")
    return space


@pytest.fixture
def clerk_token(served, operator):
    return served.token(["shop"], agent="clerk")


@pytest.fixture
def as_clerk(served, clerk_token):
    return served.open(clerk_token).space("shop")


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_an_agent_does_an_agents_whole_job_with_its_own_token(operator, as_clerk):
    operator.trust("till", 0.95)
    clerk = as_clerk.agent("clerk", roles=["desk"], risk="medium")
    with clerk.transaction() as tx:
        owed = tx.remember("40 is owed", source="till")
    chat = clerk.session("chat")
    chat.add({"role": "user", "content": "what is owed?"})
    assert [record.id for record in chat.recall("owed")] == [owed.id]
    chat.add({"role": "assistant", "content": "40"})
    assert chat.act("pay", {"sum": 40}, run=lambda sum: "paid").result == "paid"
    assert as_clerk.agent("clerk").revoke(owed).sessions == ["chat"]
    with pytest.raises(rescind.SessionTainted):
        as_clerk.session("chat").turns()
    as_clerk.session("chat").rebuild(lambda _: {"role": "assistant", "content": "nothing"})
    assert chat.messages()[-1]["content"] == "nothing"
    assert operator.audit().ok


def test_an_agent_cannot_raise_its_rights_or_speak_as_another(operator, as_clerk):
    before = list(operator.events())
    for rights in [
        {"roles": ["desk", "finance"]},
        {"roles": []},
        {"sources": ["bank"]},
        {"risk": "low"},
        {"isolation": "raw"},
    ]:
        with pytest.raises(rescind.Forbidden):
            as_clerk.agent("clerk", **rights)
    with pytest.raises(rescind.Forbidden):
        as_clerk.agent("friend", roles=["finance"])
    with pytest.raises(rescind.Forbidden):
        as_clerk.agent("manager").remember("signed by the manager")
    with pytest.raises(rescind.Forbidden):
        as_clerk.agent("clerk").remember("the bank says so", source="bank")
    assert list(operator.events()) == before


def test_an_agents_token_reads_no_more_by_leaving_its_name_out(operator, as_clerk):
    manager = operator.agent("manager", roles=["finance"])
    secret = manager.remember("the salary", subject="pay", attribute="sum", readers=["finance"])
    manager.session("private").add({"role": "user", "content": "the salary"})
    gone = manager.remember("the old salary")
    operator.revoke(gone)
    assert as_clerk.recall("salary") == list(as_clerk.records()) == []
    assert as_clerk.belief("pay", "sum") is None and as_clerk.history("pay", "sum") == []
    for read in (
        lambda: as_clerk.get(secret),
        lambda: as_clerk.get(gone),
        lambda: as_clerk.lineage(secret),
        lambda: as_clerk.session("private"),
    ):
        with pytest.raises(rescind.NotFound):
            read()
    with pytest.raises(rescind.Forbidden):
        as_clerk.search("salary")


def test_an_agent_revokes_only_what_it_wrote(operator, as_clerk):
    theirs = operator.agent("manager").remember("theirs")
    grant = operator.grant("wire", by="dana")
    own = as_clerk.agent("clerk").remember("own")
    for handle in (as_clerk, as_clerk.agent("clerk")):
        for targets in ([theirs], [own, theirs], [grant]):
            with pytest.raises((rescind.Forbidden, rescind.NotFound)):
                handle.revoke(targets)
    assert as_clerk.revoke(own).revoked == [own.id]
    assert operator.get(theirs).state == "committed" and not operator.grants()[0].revoked


def test_every_operation_needs_a_token_and_keeps_to_its_callers_and_spaces(
    served, http, operator, clerk_token, until
):
    served.open(served.token()).space("other").trust("bank", 1)
    until(lambda: http.get("/v1/spaces").status_code == 401)
    assert http.get("/v1/spaces", headers=bearer(clerk_token)).json() == ["shop"]

    def ask(operation, space, headers):
        path = operation.path.format(space=space, token="0" * 16, webhook="0")
        body = {"name": "friend"} if operation.name == "enrol" else {}
        return http.request(operation.method, path, json=body, headers=headers)

    for operation in filter(lambda each: each.caller, openapi.catalogue()):
        refused = ask(operation, "shop", {})
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        if operation.caller is Caller.OPERATOR:
            assert ask(operation, "shop", bearer(clerk_token)).status_code == 403, operation.name
        if "{space}" in operation.path:
            real, absent = (ask(operation, n, bearer(clerk_token)) for n in ("other", "never"))
            assert (real.status_code, real.text.replace("other", "never")) == (404, absent.text)


def test_an_operators_token_keeps_to_its_spaces(served, operator):
    ledger = served.open(served.token(["new"]))
    ledger.space("new").trust("bank", 1)
    assert ledger.spaces() == ["new"]
    assert {m.space for m in ledger.subscribe("events", timeout=0.05)} == {"new"}
    with pytest.raises(rescind.NotFound):
        next(ledger.subscribe("events", spaces=["shop"]))


def test_a_withdrawal_holds_on_every_gateway_once_it_returns(serve, run, tmp_path):
    token = run("token", "create", "--ledger", tmp_path / "ledger", "--operator", "--all-spaces")
    ledgers = [serve().open(token), serve().open(token)]
    assert [ledger.spaces() for ledger in ledgers] == [[], []]
    run("token", "withdraw", token, "--ledger", tmp_path / "ledger")
    for ledger in ledgers:
        with pytest.raises(rescind.Forbidden, match="withdrawn"):
            ledger.spaces()
    with pytest.raises(rescind.Forbidden, match="needs a token"):
        serve().open().spaces()


def test_a_token_expires(served):
    ledger = served.open(served.token(lifetime=timedelta(seconds=0.05)))
    time.sleep(0.05)
    with pytest.raises(rescind.Forbidden, match="expired"):
        ledger.spaces()


def test_a_token_that_is_nearly_right_is_refused(served, http):
    token = served.token()
    assert http.get("/v1/spaces", headers=bearer(token)).status_code == 200
    flipped = token[:-1] + ("0" if token[-1] != "0" else "1")
    for wrong in [flipped, token[:-1], token[:21], f"{token}0", "rsc_../../x_y"]:
        assert http.get("/v1/spaces", headers=bearer(wrong)).status_code == 401
    assert http.get("/v1/spaces", headers={"Authorization": f"Basic {token}"}).status_code == 401


def test_the_command_stores_an_agents_rights_and_no_secret(served, run, tmp_path):
    where = ["--ledger", tmp_path / "ledger"]
    terms = ["--agent", "clerk", "--role", "finance", "--expires", "2h", "--label", "till 3"]
    token = run("token", "create", *where, "--space", "a,b", *terms)
    (listed,) = run("token", "list", *where, "--json")
    assert (listed["agent"], listed["spaces"], listed["label"]) == ("clerk", ["a", "b"], "till 3")
    assert re.search(rf"{listed['id']} +agent clerk +a,b .* valid", run("token", "list", *where))
    secret = served.open(served.token()).space("b").agent("x").remember("s", readers=["finance"])
    assert served.open(token).space("b").agent("clerk").get(secret).text == "s"
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert token[-64:].encode() not in file.read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["--operator", "--agent", "a"],
        ["--agent", "a", "--all-spaces"],
        ["--agent", ""],
        ["--operator", "--role", "r"],
        ["--operator", "--all-spaces", "--space", "a"],
        ["--operator", "--space", "a,../b"],
        ["--operator", "--expires", "never"],
        ["--operator", "--expires", "99999d"],
    ],
)
def test_bad_terms_make_nothing(run, tmp_path, arguments):
    run("token", "create", "--ledger", tmp_path / "ledger", *arguments, code=2)
    assert list(tmp_path.iterdir()) == []


def test_a_token_issued_over_http_is_no_wider_and_lasts_no_longer_than_its_issuer(served, run):
    root = served.token()
    issuer = served.gateway.tokens.issue(spaces=["shop"], lifetime=timedelta(hours=1))

    def token(*arguments, code=0):
        where = ["--ledger", served.url, "--json"]
        return run("token", *arguments, *where, code=code, RESCIND_TOKEN=issuer.secret)

    token("create", "--agent", "clerk", "--space", "shop,other", "--role", "desk", code=3)
    token("create", "--operator", "--space", "shop", code=2)
    token("withdraw", root, code=3)
    assert served.open(root).spaces() == []
    issued = token("create", "--agent", "clerk", "--space", "shop", "--role", "desk")
    assert served.gateway.tokens.get(issued["token"]["id"]).expires == issuer.token.expires
    assert [each["id"] for each in token("list")] == [issuer.token.id, issued["token"]["id"]]
    space = served.open(issued["secret"]).space("shop")
    clerk = space.agent("clerk", roles=["desk"])
    token("withdraw", issuer.token.id)
    with pytest.raises(rescind.Forbidden, match="withdrawn"):
        clerk.recall("anything")


def test_the_gateways_of_a_cluster_agree_on_its_tokens(namespace, cluster, serve, run):
    terms = ["--cluster", "--agent", "clerk", "--role", "desk", "--space", "tokens"]
    token = run("token", "create", *terms, **namespace.variables)
    spaces = [serve(cluster).open(token).space("tokens") for _ in range(2)]
    clerks = [space.agent("clerk", roles=["desk"]) for space in spaces]
    record = clerks[0].remember("a")
    assert clerks[1].get(record) == record
    run("token", "withdraw", token, "--cluster", **namespace.variables)
    for clerk in clerks:
        with pytest.raises(rescind.Forbidden, match="withdrawn"):
            clerk.get(record)
