"""The connection to Cassandra, when it is given more than the network takes at once."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from rescind_schema.limits import KIB, MIB
from rescind_streams.cluster.database import Database, Writes


def test_requests_wait_their_turn_while_the_socket_is_full(quiet_namespace):
    with closing(Database(quiet_namespace.settings)) as database, ThreadPoolExecutor(1) as pool:
        database.define("CREATE TABLE IF NOT EXISTS bulk (id int PRIMARY KEY, data blob)")
        for holder in database._session.get_pools():
            for connection in holder.get_connections():
                connection._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
        writes = Writes()
        for number in range(24):
            writes.add("INSERT INTO bulk (id, data) VALUES (?, ?)", number, (number, bytes(MIB)))
        writing = pool.submit(database.write, writes)
        while not writing.done():
            assert database.run("SELECT id FROM bulk WHERE id = ?", -1) == []
        writing.result()
        assert sorted(database.run("SELECT id FROM bulk")) == [(n,) for n in range(24)]
