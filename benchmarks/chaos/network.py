"""Cutting one process off from all others, inside a network namespace of the run's own.

Each process runs under a group id of its own, by which nftables marks the connections that it sends
on. A cut drops every packet of those connections, in both directions and without an error, as a
dead switch would. It needs Linux, root, `ip` and `nft`.
"""

import ctypes
import os
import subprocess

from rescind_services.local import Process

_CLONE_NEWNET = 0x40000000
#: Process number n has this group plus n, and bit n of a connection's mark.
_FIRST_GROUP = 61_000
_TABLE = """
table inet chaos {
    chain marks { type filter hook output priority 0; }
    chain cuts { type filter hook input priority 0; }
}
"""


class Network:
    """Moves this thread, and all that it starts later, to a namespace that has only loopback."""

    def __init__(self) -> None:
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        _nft(_TABLE)
        self._bits: dict[Process, int] = {}

    def join(self, process: Process) -> None:
        """Call it before the process starts."""
        process.group = _FIRST_GROUP + len(self._bits)
        self._bits[process] = bit = 1 << len(self._bits)
        _nft(f"add rule inet chaos marks meta skgid {process.group} ct mark set ct mark or {bit}")

    def cut(self, process: Process) -> None:
        _nft(f"add rule inet chaos cuts ct mark and {self._bits[process]} != 0 drop")

    def mend(self) -> None:
        _nft("flush chain inet chaos cuts")


def _nft(script: str) -> None:
    subprocess.run(["nft", "--file", "-"], input=f"{script}\n", text=True, check=True)
