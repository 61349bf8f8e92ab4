"""Choosing a port for a local server."""

import errno
import socket
from unittest.mock import Mock

import pytest

from rescind_services.local import free_port, process


def test_a_port_that_is_taken_is_passed_over(monkeypatch):
    with socket.create_server((process.HOST, 0)) as server:
        taken = server.getsockname()[1]
        monkeypatch.setattr(process, "secrets", Mock(choice=Mock(side_effect=[taken, 0])))
        monkeypatch.setattr(process, "_given_out", set())
        assert free_port() == 0


def test_a_machine_that_cannot_bind_is_told_so_at_once(monkeypatch):
    refusal = OSError(errno.EADDRNOTAVAIL, "no loopback")
    monkeypatch.setattr(socket.socket, "bind", Mock(side_effect=[refusal]))
    with pytest.raises(OSError, match="no loopback"):
        free_port()
