"""The engine's promises, on small random models: none of them depends on what a model knows."""

import random
import string
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.forgetting.conversing import key, play, system, user
from rescind_schema.errors import Invalid, Unavailable
from rescind_services.replay import generation
from rescind_services.replay.backend import CannotGenerate, Decoding, Request
from rescind_services.replay.cache import Cache
from rescind_services.replay.engine import Engine
from rescind_services.replay.model import Model
from rescind_services.replay.residency import GROWTH
from tests.replay import tiny

GREEDY = Decoding(max_new_tokens=12)
SAMPLED = Decoding(max_new_tokens=12, temperature=1.0, seed=7)
BEFORE = [system("Be brief."), user("Hello")]
SECRET = system("The door code is 4821.")
AFTER = [user("What is the code?"), user("Are you sure?")]


def held(engine, name):
    cache = engine.cache(key(name))
    return [buffer[:, :, : len(cache.tokens)].clone() for buffer in cache.buffers()]


def same_bits(left, right):
    return len(left) == len(right) > 0 and all(map(torch.equal, left, right))


def random_script(seed):
    dice = random.Random(seed)
    lengths = [dice.choice([1, 5, 40, 300]) for _ in range(4)]
    return [user("".join(dice.choices(string.ascii_letters, k=length))) for length in lengths]


def warm_cold_and_twin(engine, decoding):
    original = play(engine, "warm", [*BEFORE, SECRET, *AFTER], decoding)
    kept, old = original.messages[:3], original.replies[1:]
    warm = play(engine, "warm", AFTER, decoding, kept, old)
    cold = play(engine, "cold", AFTER, decoding, kept, old)
    twin = play(engine, "twin", [*BEFORE, *AFTER], decoding)
    assert original.tokens[1:] != twin.tokens[1:], "the secret must matter, or this proves nothing"
    return warm, cold, twin


@pytest.mark.parametrize("decoding", [GREEDY, SAMPLED])
def test_exact_replay_has_the_twins_bits_warm_or_cold(tiny_model, decoding):
    with Engine(tiny_model) as engine:
        warm, cold, twin = warm_cold_and_twin(engine, decoding)
        assert warm.tokens == cold.tokens == twin.tokens[1:]
        assert same_bits(held(engine, "warm"), held(engine, "twin"))
        assert same_bits(held(engine, "cold"), held(engine, "twin"))
    assert cold.replies[0].reused == 0 < warm.replies[0].reused
    assert warm.computed + warm.replies[0].reused == cold.computed


def test_the_comparison_of_bits_notices_a_cache_that_was_cut_elsewhere(tiny_model, monkeypatch):
    with Engine(tiny_model) as engine:
        usual = play(engine, "usual", BEFORE, GREEDY)
        monkeypatch.setattr(generation, "MAX_PIECE", 1)
        assert play(engine, "other", BEFORE, GREEDY).tokens == usual.tokens
        assert not same_bits(held(engine, "usual"), held(engine, "other"))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_exact_replay_has_the_twins_bits_in_half_precision(tiny_folder, dtype):
    with Engine(Model(tiny_folder("llama"), "cpu", dtype)) as engine:
        warm_cold_and_twin(engine, GREEDY)
        assert same_bits(held(engine, "warm"), held(engine, "twin"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_exact_replay_has_the_twins_bits_on_a_gpu(tiny_folder):
    with Engine(Model(tiny_folder("llama"), "cuda")) as engine:
        warm_cold_and_twin(engine, SAMPLED)
        assert same_bits(held(engine, "warm"), held(engine, "twin"))


@pytest.mark.parametrize("threads", [1, 5])
def test_a_batch_changes_no_bit(tiny_model, threads):
    def run(batch):
        with Engine(tiny_model, batch=batch) as engine, ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: play(engine, n, random_script(n), SAMPLED), range(8)))
            return engine.passes, [buffer for n in range(8) for buffer in held(engine, n)]

    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        (passes_alone, alone), (passes_together, together) = run(1), run(8)
    finally:
        torch.set_num_threads(usual)
    assert same_bits(alone, together)
    assert passes_together < passes_alone or not tiny_model.steady


@pytest.mark.parametrize("decoding", [GREEDY, SAMPLED])
@pytest.mark.parametrize("seed", range(5))
def test_no_draft_changes_a_token(tiny_model, decoding, seed):
    dice, messages = random.Random(seed), random_script(seed)
    with Engine(tiny_model) as exact, Engine(tiny_model, "drafted") as drafted:
        truth = exact.generate(Request(messages, decoding=decoding))
        text = truth.message["content"]
        at = dice.randrange(len(text) + 1)
        for draft in (text, text[:at] + "4821" + text[at:], text[:at], text[at:], "", text * 3):
            request = Request(messages, key(1), decoding, {"role": "assistant", "content": draft})
            assert drafted.generate(request).tokens == truth.tokens


def test_a_good_draft_saves_passes(tiny_model):
    with Engine(tiny_model) as exact, Engine(tiny_model, "drafted") as drafted:
        truth = exact.generate(Request(BEFORE, decoding=GREEDY))
        drafted.generate(Request(BEFORE, decoding=GREEDY, draft=truth.message))
        assert drafted.passes * 3 <= exact.passes


def test_seeds_differ(tiny_model):
    with Engine(tiny_model) as engine:
        requests = [Request(BEFORE, decoding=Decoding(12, 1.0, seed)) for seed in (1, 1, 2)]
        first, again, other = (engine.generate(request).tokens for request in requests)
    assert first == again != other


@pytest.mark.parametrize(
    ("architecture", "croppable"),
    [
        ("llama", True),
        ("qwen3", True),
        ("gpt2", True),
        ("mixtral", True),
        ("mistral", False),
        ("mamba", False),
        ("gemma3_text", False),
        ("gpt_oss", False),
    ],
)
@pytest.mark.parametrize("mode", ["exact", "drafted"])
def test_a_rebuild_agrees_with_plain_transformers(tiny_folder, architecture, croppable, mode):
    folder = tiny_folder(architecture)
    model = Model(folder, "cpu")
    assert model.croppable == croppable
    with Engine(model, mode) as engine:
        original = play(engine, "a", [*BEFORE, SECRET, *AFTER], GREEDY)
        rebuilt = play(engine, "a", AFTER, GREEDY, original.messages[:3], original.replies[1:])
        assert bool(engine.resident()) == bool(rebuilt.replies[0].reused) == croppable

    prompt = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        rebuilt.messages[:-1], add_generation_prompt=True, return_tensors="pt"
    )["input_ids"]
    stock = AutoModelForCausalLM.from_pretrained(folder)
    expected = stock.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=12, do_sample=False
    )
    assert rebuilt.tokens[-1] == tuple(expected[0, prompt.shape[1] :].tolist())


@pytest.mark.parametrize("mode", ["exact", "drafted"])
def test_nothing_is_left_beyond_the_end_of_a_cache(tiny_model, mode):
    with Engine(tiny_model, mode) as engine:
        original = play(engine, "a", [*BEFORE, SECRET, *AFTER], GREEDY)
        cache = engine.cache(key("a"))
        length = len(cache.tokens)
        play(engine, "a", AFTER[:1], GREEDY, original.messages[:3], original.replies[1:])
        assert len(cache.tokens) < length
        for buffer in cache.buffers():
            assert buffer[:, :, len(cache.tokens) - 1].any()
            assert not buffer[:, :, len(cache.tokens) :].any()


def test_outgrown_dropped_and_closed_buffers_are_zeroed(tiny_model):
    with Engine(tiny_model) as engine:
        buffers = {}
        for name in ("outgrown", "dropped", "closed"):
            play(engine, name, BEFORE, GREEDY)
            buffers[name] = list(engine.cache(key(name)).buffers())
        play(engine, "outgrown", [*BEFORE, user("x" * GROWTH)], GREEDY)
        engine.retain(key("dropped"), [])
        assert not any(buffer.any() for buffer in buffers["outgrown"] + buffers["dropped"])
        assert all(buffer.any() for buffer in buffers["closed"])
    assert not any(buffer.any() for buffer in buffers["closed"])
    with pytest.raises(Unavailable, match="closed"):
        engine.generate(Request(BEFORE))


def test_a_turn_under_way_does_not_bring_back_what_was_dropped(tiny_model, monkeypatch):
    running, forward = threading.Event(), tiny_model.forward
    monkeypatch.setattr(tiny_model, "stops", frozenset())
    monkeypatch.setattr(tiny_model, "forward", lambda pieces: (running.set(), forward(pieces))[1])
    with Engine(tiny_model) as engine, ThreadPoolExecutor(1) as pool:
        turn = pool.submit(engine.generate, Request([SECRET], key("a"), Decoding(300)))
        running.wait()
        engine.retain(key("a"), [])
        turn.result()
        assert engine.resident() == []


def test_the_longest_idle_cache_is_evicted_and_zeroed(tiny_model):
    with Engine(tiny_model, cache_bytes=2 * GROWTH * tiny_model.bytes_per_token) as engine:
        first = play(engine, "a", BEFORE, GREEDY)
        buffers = list(engine.cache(key("a")).buffers())
        for name in "bcbd":
            play(engine, name, BEFORE, GREEDY)
        assert engine.resident() == [key("b"), key("d")]
        assert not any(buffer.any() for buffer in buffers)
        again = play(engine, "a", BEFORE, GREEDY)
    assert (again.tokens, again.replies[0].reused) == (first.tokens, 0)


def test_sessions_larger_than_the_budget_take_turns(tiny_model):
    with Engine(tiny_model, cache_bytes=1) as engine, ThreadPoolExecutor(4) as pool:
        talks = list(pool.map(lambda n: play(engine, n, BEFORE, GREEDY), range(4)))
        assert engine.passes == sum(len(talk.tokens[0]) for talk in talks) or not tiny_model.steady
        assert engine.resident() == []


def test_two_turns_of_one_session_do_not_mix(tiny_model):
    with Engine(tiny_model) as engine, ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda n: play(engine, 0, random_script(n), GREEDY), range(4)))
        alone = [play(engine, n, random_script(n), GREEDY) for n in range(4)]
    assert [talk.tokens for talk in together] == [talk.tokens for talk in alone]


def test_a_failed_pass_is_reported_and_its_cache_discarded(tiny_model, monkeypatch):
    def fail(pieces):
        raise torch.OutOfMemoryError

    with Engine(tiny_model) as engine:
        before = play(engine, "a", BEFORE, GREEDY)
        with monkeypatch.context() as patch:
            patch.setattr(tiny_model, "forward", fail)
            with pytest.raises(torch.OutOfMemoryError):
                play(engine, "a", BEFORE, GREEDY)
        assert engine.resident() == []
        assert play(engine, "a", BEFORE, GREEDY).tokens == before.tokens


def test_a_cache_that_cannot_grow_fails_its_own_turn_and_is_zeroed(tiny_model, monkeypatch):
    def fail(cache, like):
        raise torch.OutOfMemoryError

    def grow():
        with pytest.raises(torch.OutOfMemoryError):
            play(engine, "a", [*BEFORE, user("x" * GROWTH)], GREEDY)
        refused.set()

    refused = threading.Event()
    with Engine(tiny_model) as engine:
        before = play(engine, "a", BEFORE, GREEDY)
        buffers = list(engine.cache(key("a")).buffers())
        with monkeypatch.context() as patch:
            patch.setattr(Cache, "_blank", fail)
            # In a thread, since an engine that has died never answers.
            threading.Thread(target=grow, daemon=True).start()
            assert refused.wait(30)
        assert engine.resident() == []
        assert not any(buffer.any() for buffer in buffers)
        assert play(engine, "a", BEFORE, GREEDY).tokens == before.tokens


def test_a_prompt_past_the_context_is_refused_without_being_quoted(tiny_model):
    with Engine(tiny_model) as engine, pytest.raises(CannotGenerate, match="takes 2,048") as caught:
        engine.generate(Request([user("4821 " * tiny.CONTEXT)]))
    assert "4821" not in str(caught.value)


def test_bad_settings_name_their_cause(tiny_folder, tmp_path):
    with pytest.raises(Invalid, match="no chat template"):
        Model(tiny.save("llama", tmp_path / "plain", template=None))
    with pytest.raises(Invalid, match="cannot load"):
        Model(str(tmp_path))
    with pytest.raises(Invalid, match="dtype"):
        Model(tiny_folder("llama"), dtype="int3")
    with pytest.raises(Invalid, match="temperature"):
        Decoding(temperature=float("nan"))
