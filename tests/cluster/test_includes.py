"""Many tenants under one knowledge base, on real Kafka and Cassandra."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rescind
from rescind_streams.cluster.revocations import RevocationFeed
from tests.contract.test_documents import FEE, HELPDESK
from tests.contract.test_includes import conversation, fee_in, texts

#: Run it with 200 for the figures in docs/benchmarks.md.
TENANTS = int(os.environ.get("RESCIND_TEST_TENANTS", "12"))


def test_idle_tenants_follow_a_revocation_even_if_a_processor_is_killed(new_namespace, serve):
    namespace = new_namespace()
    with (
        namespace.running("process") as doomed,
        namespace.running("process"),
        namespace.connect() as cluster,
        RevocationFeed(namespace.settings, "watch") as feed,
        ThreadPoolExecutor(8) as pool,
    ):
        served = serve(cluster)
        ledger = served.open(served.token())
        kb, bystander = ledger.space("kb"), ledger.space("bystander")
        kb.trust("helpdesk", 0.95)
        kb.sync("helpdesk", HELPDESK)
        fee, shops = fee_in(kb), [ledger.space(f"shop-{n}") for n in range(TENANTS)]
        list(pool.map(lambda shop: shop.include("kb"), [*shops, bystander]))
        talks = dict(zip(shops, pool.map(conversation, shops), strict=True))
        hours = bystander.agent("bot").session("chat").recall("nine")
        head = bystander.audit().head
        assert feed.poll(1) is None

        def heard(record, *, killing=None):
            """Revoke, and wait for each tenant's own message."""
            repair, began, messages = kb.revoke(record), time.time(), {}
            while len(messages) < TENANTS:
                message = feed.poll(60)
                if message.space != "kb" and message.id not in earlier:
                    messages[message.space] = message
                if killing and len(messages) >= TENANTS // 4:
                    killing = killing.kill()
            logged = max(message.time for message in messages.values()).timestamp() - began
            print(
                f"{TENANTS} tenants: logged in {logged:.1f} s, heard in {time.time() - began:.1f}"
            )
            for shop, (_, charge, _, _) in talks.items():
                assert messages[shop.name].irreversible == [charge.id]
            earlier.update(message.id for message in messages.values())
            return repair

        def is_clean(shop):
            with pytest.raises(rescind.Blocked):
                shop.agent("bot").act("charge", {"usd": 1}, basis=[fee], run=lambda usd: "done")
            return texts(shop, "USD email") == {"Prefers email"}

        earlier = set()
        for killing in (None, doomed):
            repair = heard(fee, killing=killing)
            assert len(kb.reached(repair)) == TENANTS
            kb.undo(repair)
            assert all(FEE in found for found in pool.map(texts, shops))
        kb.revoke(fee)
        assert all(pool.map(is_clean, shops))
        assert hours and bystander.audit().head == head
        assert shops[0].audit().ok and kb.audit().ok
