"""Run the benchmarks whose names contain any of the given words, and print Markdown tables."""

import argparse
import importlib
import inspect
import traceback
from collections.abc import Callable
from pathlib import Path

from experiments.benchmarks import page
from experiments.benchmarks.harness import Report

CPU = (
    "ncut_kernels",
    "ncut_graphs",
    "ncut_points",
    "ncut_images",
    "rbm_speed",
    "deep_speed",
    "sweeps",
    "estimators",
    "front_doors",
    "rbm_quality",
    "deep_quality",
)
GPU = ("gpu",)


def discover(modules: tuple[str, ...]) -> dict[str, Callable[[], Report]]:
    """Every function named `bench_*`, as "module.name", in the order of the page."""
    return {
        f"{module}.{name.removeprefix('bench_')}": function
        for module in modules
        for name, function in vars(importlib.import_module(f".{module}", __package__)).items()
        if name.startswith("bench_")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--page", type=Path, help="the page to update; else only print")
    parser.add_argument("--gpu", action="store_true", help="the GPU's benchmarks, not the CPU's")
    options = parser.parse_args()
    jobs = discover(GPU if options.gpu else CPU)
    chosen = [name for name in jobs if any(word in name for word in options.words)]
    if not chosen:
        parser.error(f"no benchmark matches {options.words}; the names are {', '.join(jobs)}")
    failed = []
    for name in chosen:
        try:
            text = page.section(name, inspect.getdoc(jobs[name]), jobs[name]())
        except Exception:  # One failure must not cost hours of other results.
            traceback.print_exc()
            failed.append(name)
            continue
        print(text, flush=True)
        if options.page:
            options.page.write_text(page.updated(options.page.read_text(), text, list(jobs)))
    if failed:
        raise SystemExit(f"These failed, and keep their old figures: {' '.join(failed)}")


if __name__ == "__main__":
    main()
