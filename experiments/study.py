"""What every experiment shares: its options, its cache, and the files that it writes."""

import argparse
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Study:
    """One run of an experiment, at the `size` "quick", "full" or "large"."""

    size: str
    folder: Path
    options: argparse.Namespace

    @classmethod
    def from_command_line(cls, doc: str, parser: argparse.ArgumentParser | None = None) -> "Study":
        """`parser` may hold options of the experiment's own, such as `--large`."""
        parser = parser or argparse.ArgumentParser()
        parser.description, parser.formatter_class = doc, argparse.RawDescriptionHelpFormatter
        quick = {"action": "store_const", "dest": "size", "const": "quick"}
        parser.add_argument("--quick", **quick, help="a tiny run that needs no outside data")
        parser.add_argument("--output", type=Path, default="results", help="default: results")
        options = parser.parse_args()
        size = options.size or "full"
        return cls(size, options.output / size, options)

    @property
    def quick(self) -> bool:
        return self.size == "quick"

    @property
    def cache(self) -> Path:
        """The folder from which a stopped experiment resumes."""
        return self.folder / "cache"

    def cached(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, run once for each set of arguments.

        An edit to the function itself runs it again. After any other edit, delete the cache.
        """
        return joblib.Memory(self.cache, verbose=0).cache(function)

    def report(self, name: str, numbers: dict[str, Any], figure: Figure) -> None:
        """Write NAME.json and NAME.png."""
        self.folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps(numbers, indent=1, default=lambda value: np.asarray(value).tolist())
        (self.folder / f"{name}.json").write_text(text + "\n")
        figure.savefig(self.folder / f"{name}.png", dpi=90)
        print(f"Wrote {self.folder / name}.json and .png")


def log_log_slope(sizes: np.ndarray, values: np.ndarray) -> dict[str, float]:
    """The slope of log mean against log size, for values (sizes, runs), with a bootstrap error."""

    def slope(runs: np.ndarray) -> float:
        return np.polyfit(np.log(sizes), np.log(values[:, runs].mean(1)), 1)[0]

    n_runs = values.shape[1]
    resampled = np.random.default_rng(0).integers(n_runs, size=(500, n_runs))
    return {"slope": slope(np.arange(n_runs)), "slope_error": np.std([*map(slope, resampled)])}
