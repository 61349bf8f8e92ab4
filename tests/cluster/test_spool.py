from collections import Counter
from functools import partial

from rescind_streams.cluster import spool, topic
from rescind_streams.processors.rebuild import catch_up
from rescind_streams.transfer.backup import back_up
from tests.cluster.spaces import Loaded


def test_a_back_up_fetches_each_record_once(new_namespace, tmp_path, monkeypatch):
    namespace = new_namespace(PARTITIONS="1")
    with namespace.connect() as cluster:
        writers = [Loaded(cluster, name) for name in "abcd"]
        for writer in writers * 3:
            writer.agent.remember("among the others")
        catch_up(cluster)
    # As when a partition is far larger than the records that a process keeps.
    monkeypatch.setattr(topic, "_RECENT_BYTES", 0)
    with namespace.connect() as cluster:
        fetched, fetch = Counter(), cluster.topic._fetch

        def counted(partition, start):
            messages = fetch(partition, start)
            fetched.update(message.offset for message in messages)
            return messages

        monkeypatch.setattr(cluster.topic, "_fetch", counted)
        saved = back_up(cluster, tmp_path, bytes(32), partial(spool.by_partition, cluster))
    assert [each.space for each in saved] == list("abcd")
    assert fetched == Counter(range(sum(each.entries for each in saved)))
