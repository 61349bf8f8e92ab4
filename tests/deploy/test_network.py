"""The chaos run's cut really cuts: one process, both ways, and nothing outside its namespace."""

import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from benchmarks.chaos.network import Network
from rescind_services.local import Process, free_port

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() or not shutil.which("nft"), reason="needs root and nft"
)

SERVER = """
import socketserver, sys
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1):
            print(data.decode(), end="", flush=True)
            self.request.sendall(data)
socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Echo).serve_forever()
"""


def echoed(connection, data):
    connection.sendall(data)
    return connection.recv(1)


def cut_and_mend(folder, stack):
    try:
        network = Network()
    except PermissionError:
        pytest.skip("this machine allows no network namespace")
    servers = []
    for name in ("victim", "other"):
        port = free_port()
        servers.append(Process(name, [sys.executable, "-c", SERVER, str(port)], folder, port))
        network.join(servers[-1])
        stack.callback(servers[-1].kill)
        servers[-1].start()
    addresses = [("127.0.0.1", server.port) for server in servers]
    to_victim, to_other = (stack.enter_context(socket.create_connection(a, 30)) for a in addresses)
    assert echoed(to_victim, b"a") == b"a"

    network.cut(servers[0])
    to_victim.sendall(b"b")
    with pytest.raises(TimeoutError):
        socket.create_connection(addresses[0], 0.2)
    assert echoed(to_other, b"c") == b"c"
    assert servers[0].log.read_text() == "a"

    network.mend()
    assert to_victim.recv(1) == b"b"


def test_a_cut_silences_one_process_until_it_is_mended(tmp_path):
    ours = os.readlink("/proc/thread-self/ns/net")
    with ExitStack() as stack, ThreadPoolExecutor(1) as apart:
        apart.submit(cut_and_mend, tmp_path, stack).result()
    assert os.readlink("/proc/thread-self/ns/net") == ours
