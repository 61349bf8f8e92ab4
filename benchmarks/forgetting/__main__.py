"""python -m benchmarks.forgetting PART...: measures, and writes results/PART.json."""

import json
import platform
import time
from pathlib import Path

import click
import torch
import transformers

from rescind_services.replay.model import Model

from . import curve, larger, leaks, speed

RESULTS = Path(__file__).parent / "results"
PARTS = {
    "leaks": leaks.measure,
    "curve": curve.measure,
    "speed": speed.measure,
    "agreement": speed.measure_agreement,
}


@click.command()
@click.argument("parts", nargs=-1, required=True, type=click.Choice([*PARTS, "larger", "report"]))
@click.option("--model", "name", default="HuggingFaceTB/SmolLM2-135M-Instruct")
@click.option("--dtype", default="float32")
def main(parts: tuple[str, ...], name: str, dtype: str) -> None:
    # With one thread, CPU time is the time that an idle machine would take.
    torch.set_num_threads(1)
    for part in parts:
        if part == "report":
            from . import report  # Only this part needs matplotlib.

            report.write(RESULTS)
            continue
        if part == "larger":
            larger.measure(RESULTS / "larger.json")
            continue
        started = time.process_time()
        result = PARTS[part](Model(name, "cpu", dtype))
        result["run"] = {
            "model": name,
            "dtype": dtype,
            "machine": platform.machine(),
            "torch": torch.__version__,
            "transformers": transformers.__version__,
            "cpu_seconds": round(time.process_time() - started),
        }
        path = RESULTS / (f"{part}.json" if dtype == "float32" else f"{part}-{dtype}.json")
        path.write_text(json.dumps(result, indent=1) + "\n")
        click.echo(f"wrote {path}")


main()
