"""Run the benchmarks whose names contain any of the given words, and print Markdown tables."""

import argparse
import importlib
import inspect
import math
import pkgutil
from collections.abc import Callable

from experiments import benchmarks
from experiments.benchmarks.harness import Report


def discover() -> dict[str, Callable[[], Report]]:
    """Every function named `bench_*` in this package, as "module.name"."""
    return {
        f"{module.name}.{name.removeprefix('bench_')}": function
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if module.name != "__main__"
        for name, function in vars(importlib.import_module(f".{module.name}", __package__)).items()
        if name.startswith("bench_")
    }


def markdown(report: Report) -> str:
    lines = ["| Contender | Cold, s | Warm, s | Peak, GiB | Quality |", "|---|---|---|---|---|"]
    for name, run in report.measurements.items():
        warm = "" if math.isnan(run.warm) else f"{run.warm:.3g}"
        scores = ", ".join(f"{score} {value:.5g}" for score, value in run.scores.items())
        lines.append(f"| {name} | {run.cold:.3g} | {warm} | {run.peak:.2f} | {scores} |")
    lines += ["", "| Figure | Measured | Target | |", "|---|---|---|---|"]
    for target in report.targets:
        bounds = (("at least", target.at_least), ("at most", target.at_most))
        goal = ", ".join(f"{word} {bound:.5g}" for word, bound in bounds if math.isfinite(bound))
        verdict = "met" if target.met else "**missed**"
        lines.append(f"| {target.name} | {target.value:.4g} | {goal} | {verdict} |")
    return "\n".join(lines)


def main() -> None:
    jobs = discover()
    parser = argparse.ArgumentParser(description=__doc__, epilog="Names: " + ", ".join(jobs))
    parser.add_argument("words", nargs="*", default=[""])
    words = parser.parse_args().words
    chosen = {name: job for name, job in jobs.items() if any(word in name for word in words)}
    if not chosen:
        parser.error(f"no benchmark matches {words}")
    for name, job in chosen.items():
        print(f"### `{name}`\n\n{inspect.getdoc(job)}\n\n{markdown(job())}\n", flush=True)


if __name__ == "__main__":
    main()
