"""`rescind.aio`, on a folder and through a gateway."""

import asyncio
import contextvars
import functools
import inspect
import threading

import pytest

import rescind
import rescind.aio
from rescind._handles import rebuilding, subscription
from rescind.aio import _handles


@pytest.fixture(params=["folder", "gateway"])
def address(request, tmp_path):
    if request.param == "gateway":
        return request.getfixturevalue("gateway_address")
    return {"where": tmp_path / "ledger"}


def on_a_loop(test):
    """Gives the test a ledger and a space in which `clerk` is trusted."""

    def run(address):
        async def main():
            async with rescind.aio.open(**address) as ledger:
                space = ledger.space("shop")
                await space.trust("clerk", 1)
                await test(ledger, space, await space.agent("clerk"))

        asyncio.run(main())

    return run


@pytest.mark.parametrize(
    ("blocking", "awaitable"),
    [
        *(
            (getattr(rescind, n), getattr(rescind.aio, n))
            for n in rescind.aio.__all__
            if n != "open"
        ),
        (rebuilding.Rebuilding, _handles.Rebuilding),
        (subscription.Subscription, rescind.aio._ledger.Subscription),
    ],
)
def test_it_has_every_method_of_the_blocking_sdk_with_the_same_arguments(blocking, awaitable):
    def arguments(method):
        return [(p.name, p.default) for p in inspect.signature(method).parameters.values()]

    for name, member in inspect.getmembers(blocking):
        if not name.startswith("_"):
            assert hasattr(awaitable, name), f"add {name} to rescind.aio.{awaitable.__name__}"
            if inspect.isfunction(member) and name != "subscribe":
                assert arguments(getattr(awaitable, name)) == arguments(member), name


@on_a_loop
async def test_a_session_is_tainted_and_rebuilt_with_async_tools_and_model(ledger, space, clerk):
    async def lookup(order):
        await asyncio.sleep(0)
        return f"order {order}"

    def asks(order):
        function = {"name": "lookup", "arguments": f'{{"order": {order}}}'}
        return {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}

    async def model(messages):
        return asks(2) if len(messages) == 1 else {"role": "assistant", "content": "done"}

    await space.tool("lookup", effect="read")
    wrong = await clerk.remember("look at order 1")
    chat = await clerk.session("chat", owner="dana")
    await chat.add({"role": "user", "content": "hello"})
    await chat.recall("order")
    await chat.add(asks(1))
    assert (await chat.call(asks(1)["tool_calls"][0], run=lookup)).result == "order 1"
    await chat.add({"role": "assistant", "content": "it is order 1"})
    assert (await space.revoke(wrong)).sessions == [chat.name] and await chat.tainted
    with pytest.raises(rescind.SessionTainted):
        await chat.messages()
    assert (await chat.rebuilding()).prompt == [{"role": "user", "content": "hello"}]
    await chat.rebuild(model, tools={"lookup": lookup})
    said = [message.get("content") for message in await chat.messages()]
    assert said == ["hello", None, "order 2", "done"]
    assert [info.owner async for info in space.sessions()] == ["dana"]
    assert (await space.audit()).ok


@on_a_loop
async def test_a_transaction_commits_or_aborts(ledger, space, clerk):
    async with clerk.transaction() as tx:
        await tx.remember("kept")
    assert [record.state for record in tx.results] == ["action_safe"]
    with pytest.raises(KeyError):
        async with clerk.transaction() as tx:
            await tx.remember("dropped")
            raise KeyError
    tx = await clerk.transaction()
    await tx.remember("by hand")
    await tx.commit()
    assert [record.text async for record in clerk.records()] == ["kept", "by hand"]


@on_a_loop
async def test_tools_wait_together_use_the_ledger_and_see_their_context(ledger, space, clerk):
    basis = await clerk.remember("owed")
    # More than any pool of threads that is involved, so none may be held while a tool waits.
    everybody = asyncio.Barrier(40)
    who = contextvars.ContextVar("who")

    async def tool(number):
        await everybody.wait()
        return [who.get(), (await clerk.get(basis)).text]

    async def act(number):
        who.set(number)
        return (await clerk.act("pay", {"number": number}, basis=basis, run=tool)).result

    assert await asyncio.gather(*map(act, range(40))) == [[n, "owed"] for n in range(40)]


@on_a_loop
async def test_any_kind_of_callable_is_a_tool_and_none_blocks_the_loop(ledger, space, clerk):
    async def double(number):
        return 2 * number

    async def result(run):
        return (await clerk.act("pay", {"number": 4}, basis=basis, run=run)).result

    basis = await clerk.remember("owed")
    assert await result(functools.partial(double)) == await result(lambda number: double(4)) == 8
    assert await result(lambda number: threading.get_ident()) != threading.get_ident()
    for wrong in (lambda other: None, "double"):
        with pytest.raises(rescind.Invalid):
            await result(wrong)
    assert not await space.pending()


@on_a_loop
async def test_a_cancelled_tool_is_in_doubt_and_a_failed_one_is_not(ledger, space, clerk):
    basis, started = await clerk.remember("owed"), asyncio.Event()

    async def hangs():
        started.set()
        await asyncio.Future()

    async def declines():
        raise rescind.ActionFailed("declined")

    task = asyncio.create_task(clerk.act("pay", basis=basis, key="k", run=hangs))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with pytest.raises(rescind.InDoubt):
        await clerk.act("pay", basis=basis, key="k", run=hangs)
    with pytest.raises(rescind.ActionFailed):
        await clerk.act("mail", basis=basis, run=declines)
    assert [action.tool for action in (await space.pending()).in_doubt] == ["pay"]


@on_a_loop
async def test_feeds_are_followed_while_the_loop_does_other_things(ledger, space, clerk):
    async def first_repair():
        repairs = (e async for e in space.events(follow=True) if e.type == "repaired")
        return (await anext(repairs)).data["revoked"]

    one, two = await clerk.remember_many([{"text": "1"}, {"text": "2"}])
    async with ledger.subscribe("revocations", group="g") as feed:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(feed), 0.05)
        waiting = asyncio.gather(anext(feed), first_repair())
        await space.revoke(one)
        message, revoked = await waiting
        assert message.revoked == revoked == [one.id]
    await space.revoke(two)
    resumed = ledger.subscribe("revocations", group="g", timeout=0)
    assert [message.revoked async for message in resumed] == [[two.id]]


@on_a_loop
async def test_a_closed_ledger_says_so(ledger, space, clerk):
    assert await ledger.spaces() == ["shop"]
    await ledger.close()
    with pytest.raises(rescind.Invalid, match="closed"):
        await clerk.recall("anything")
