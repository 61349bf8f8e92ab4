import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: Where .ci/run puts what pip cannot install.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rescind")

if find_spec("torch") is None or find_spec("transformers") is None:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tests.replay import tiny

    return cache(lambda architecture: tiny.save(architecture, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="session")
def tiny_model(tiny_folder):
    from rescind_services.replay.model import Model

    return Model(tiny_folder("llama"), "cpu")


@pytest.fixture(scope="session")
def smol():
    from rescind_services.replay.model import Model

    return Model(SMOL, "cpu")
