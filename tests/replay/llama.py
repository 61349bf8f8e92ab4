"""A real llama-server, with SmolLM2 converted to its format."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from rescind_services.local import free_port
from tests.replay.conftest import CACHE, SMOL
from tests.replay.sessions import eventually

PROGRAM = CACHE / "llama/bin/llama-server"
SLOTS = 3


def converted():
    """The model as a float32 GGUF file, which is made once."""
    path = CACHE / "smollm2-135m-f32.gguf"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        _convert(draft)
        draft.replace(path)
    return path


def _convert(path):
    gguf = pytest.importorskip("gguf")
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config, tokenizer, settings = (
        json.loads(Path(hf_hub_download(SMOL, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(path, "llama")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in tokens])
    merges = tokenizer["model"]["merges"]
    out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(settings["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(hf_hub_download(SMOL, "model.safetensors")).items():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp interleaves the two rotary halves of each head.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.transpose(1, 2).reshape(weights.shape)
        out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.float().numpy())
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


@contextmanager
def server(*options):
    """Gives the URL of its OpenAI-compatible API."""
    if not PROGRAM.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(".ci/run installs llama-server")
    port = free_port()
    command = [PROGRAM, "-m", converted(), "--alias", "smol", "--host", "127.0.0.1", "--port", port]
    command += ["-np", SLOTS, "-c", 512 * SLOTS, "-t", 1, "--no-warmup", *options]

    def answers():
        assert running.poll() is None, "llama-server ended"
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as running:
        try:
            eventually(answers)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            running.kill()
