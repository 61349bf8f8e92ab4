"""What the engine does for a GPU, as far as a CPU can show it. The faults are planted."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest
import torch
from click.testing import CliRunner

from benchmarks.forgetting.conversing import key, user
from rescind_services.cli import main
from rescind_services.local import free_port
from rescind_services.replay import Worker, scheduler
from rescind_services.replay.backend import Decoding, DeviceFault, Request
from rescind_services.replay.engine import Engine
from rescind_services.replay.kernels import pinned_attention
from rescind_services.replay.model import Model
from tests.replay.sessions import eventually

SAMPLED = Decoding(12, temperature=1.0)
REQUESTS = [Request([user(f"Number {n}")], key(n), SAMPLED) for n in range(8)]


def all_at_once(engine, pool, patch, forward):
    """Start every request, and let passes go to `forward` only once all have arrived."""
    arrived = Event()
    patch.setattr(engine.model, "forward", lambda pieces: arrived.wait() and forward(pieces))
    turns = [pool.submit(engine.generate, request) for request in REQUESTS]
    eventually(lambda: len(engine._awaited) >= len(REQUESTS))
    arrived.set()
    return turns


def test_the_last_layer_may_be_on_another_device_than_the_inputs(tiny_model):
    def to_the_first_device(network, arguments, options):
        """As accelerate does with every tensor. Here "meta" stands for the other GPU."""
        wanted = options["logits_to_keep"]
        moved = wanted.to("meta") if isinstance(wanted, torch.Tensor) else wanted
        return arguments, options | {"logits_to_keep": moved}

    with Engine(tiny_model) as engine:
        expected = engine.generate(REQUESTS[0]).tokens
    hook = tiny_model._network.register_forward_pre_hook(to_the_first_device, with_kwargs=True)
    with hook, Engine(tiny_model) as engine:
        assert engine.generate(REQUESTS[0]).tokens == expected


def test_out_of_memory_is_retried_with_a_smaller_batch(tiny_model, monkeypatch):
    forward, refused = tiny_model.forward, []

    def cramped(pieces):
        logits = forward(pieces)
        if len({id(piece.cache) for piece in pieces}) > 2:
            refused.extend(buffer for piece in pieces for buffer in piece.cache.buffers())
            raise torch.OutOfMemoryError
        return logits

    with Engine(tiny_model, "drafted") as engine:
        expected = [engine.generate(request).tokens for request in REQUESTS]
    with Engine(tiny_model, "drafted") as engine, ThreadPoolExecutor(8) as pool:
        turns = all_at_once(engine, pool, monkeypatch, cramped)
        assert [turn.result().tokens for turn in turns] == expected
        assert refused and not any(buffer.any() for buffer in refused)


def test_a_lasting_fault_fails_every_call_and_the_worker_at_once(ledger, tiny_model, monkeypatch):
    def fault(*arguments):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    engine = Engine(tiny_model, batch=2)
    with Worker(ledger, engine) as worker, ThreadPoolExecutor(8) as pool:
        assert not worker.broken
        monkeypatch.setattr(tiny_model, "check_devices", fault)
        monkeypatch.setattr("rescind_services.replay.cache.Cache.destroy", fault)
        turns = all_at_once(engine, pool, monkeypatch, fault)
        assert all(isinstance(turn.exception(60), DeviceFault) for turn in turns)
        assert worker.broken
        with pytest.raises(DeviceFault):
            engine.generate(REQUESTS[0])


def test_a_lasting_fault_fails_the_liveness_probe(address, space, tiny_model, monkeypatch):
    def fault(*arguments):
        raise RuntimeError("CUDA error: unspecified launch failure")

    def follow(worker, feed, stop, spaces):
        statuses.append(httpx.get(probe).status_code)
        monkeypatch.setattr(tiny_model, "forward", fault)
        monkeypatch.setattr(tiny_model, "check_devices", fault)
        with pytest.raises(DeviceFault):
            worker.backend.generate(REQUESTS[0])
        statuses.append(httpx.get(probe).status_code)
        return []

    port, statuses = free_port(), []
    probe = f"http://127.0.0.1:{port}/healthz"
    monkeypatch.setattr("rescind_services.replay.load", lambda *_, **__: Engine(tiny_model))
    monkeypatch.setattr("rescind_services.cli.following.follow", follow)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    command = ["replay", "--follow", "--metrics", str(port), "--ledger", address["where"]]
    CliRunner().invoke(main, command, catch_exceptions=False)
    assert statuses == [200, 503]


@pytest.mark.parametrize("mode", ["exact", "drafted"])
def test_a_cache_grows_with_its_turn_and_not_with_the_limit(tiny_model, monkeypatch, mode):
    monkeypatch.setattr(tiny_model, "stops", frozenset())
    request = Request([user("Hello")], key("a"), Decoding(150))
    with Engine(tiny_model, mode) as engine:
        roomy = engine.generate(request).tokens
    monkeypatch.setattr(scheduler, "FIRST_ROOM", 1)
    with Engine(tiny_model, mode) as engine:
        assert engine.generate(request).tokens == roomy
        monkeypatch.setattr(tiny_model, "stops", frozenset(roomy[:1]))
        engine.generate(Request([user("Hello")], key("b")))
        assert engine.cache(key("b")).capacity < engine.cache(key("a")).capacity


def test_cudnn_attention_is_off_during_a_pass_on_a_gpu():
    with pinned_attention(torch.device("cuda")):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        assert torch.backends.cuda.mem_efficient_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_weights_are_placed_as_they_load(tiny_folder, tiny_model, monkeypatch):
    """With no GPU to be found, accelerate places them on the CPU."""
    monkeypatch.setattr("rescind_services.replay.model._choose_device", torch.device)
    placed = Model(tiny_folder("llama"), "cuda", "float32")
    with Engine(placed) as ours, Engine(tiny_model) as usual:
        request = Request([user("Hello")], decoding=Decoding(8))
        assert ours.generate(request).tokens == usual.generate(request).tokens
