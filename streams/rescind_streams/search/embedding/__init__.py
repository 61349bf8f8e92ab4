"""Models that turn text into vectors or score pairs of texts. Import this only to use one."""

from rescind_schema.extras import require

require("semantic", "huggingface_hub", "numpy", "onnxruntime", "tokenizers")
