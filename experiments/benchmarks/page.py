"""The performance page: a written introduction, and then one generated section a benchmark."""

import math
import re

from experiments.benchmarks.harness import Report

HEADING = "## Results\n"
MET, MISSED = "met", "**missed**"


def section(name: str, description: str, report: Report) -> str:
    header = "Contender", "Cold, s", "Warm, s", "Peak, GiB", "Quality"
    runs = [
        (
            contender,
            *(_number(x, 3) for x in (run.cold, run.warm)),
            _number(run.peak, 2),
            ", ".join(f"{score} {_number(value, 4)}" for score, value in run.scores.items()),
        )
        for contender, run in report.measurements.items()
    ]
    targets = []
    for target in report.targets:
        bounds = (("at least", target.at_least), ("at most", target.at_most))
        goal = ", ".join(f"{word} {bound:.4g}" for word, bound in bounds if math.isfinite(bound))
        targets.append((target.name, _number(target.value, 4), goal, MET if target.met else MISSED))
    tables = _table(header, runs), _table(("Figure", "Measured", "Target", "Verdict"), targets)
    return "\n\n".join([f"### `{name}`", description, *filter(None, tables)]) + "\n"


def updated(page: str, new: str, names: list[str]) -> str:
    """The page with a new section in place of its old one, and its tally of targets redone."""
    introduction, results = page.split(HEADING)
    found = re.finditer(r"^### `(.+?)`\n.*?(?=^### |\Z)", results + "\n" + new, re.M | re.S)
    latest = {match[1]: match[0].rstrip() + "\n" for match in found}
    sections = {name: latest[name] for name in names if name in latest}
    body = "\n".join(sections.values())
    met, missed = (body.count(f"| {verdict} |") for verdict in (MET, MISSED))
    tally = f"{met} of {met + missed} targets are met."
    if missed:
        links = (f"[`{n}`](#{n.replace('.', '')})" for n in sections if MISSED in sections[n])
        tally += " The others are in\n" + ",\n".join(links) + "."
    return f"{introduction}{HEADING}\n{tally}\n\n{body}"


def _number(value: float, digits: int) -> str:
    return "" if math.isnan(value) else f"{float(f'{value:.{digits}g}'):g}"


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    """Without the columns that are empty."""
    used = [any(column) for column in zip(*rows, strict=True)]
    lines = (header, ("---",) * len(header), *rows) if rows else ()
    return "\n".join(
        "| " + " | ".join(cell for cell, shown in zip(line, used, strict=True) if shown) + " |"
        for line in lines
    )
