from pathlib import Path

from experiments.benchmarks import page
from experiments.benchmarks.__main__ import CPU, discover
from experiments.benchmarks.harness import Measurement, Report, Target


def section(name, speedup):
    run = Measurement(1234.0, float("nan"), 0.5, {})
    return page.section(name, "A job.", Report({"ours": run}, [Target("Speed-up", speedup, 2)]))


def test_a_new_run_replaces_its_section_and_is_counted():
    text = "Introduction\n\n" + page.HEADING
    for name, speedup in ("b.y", 3), ("a.x", 5), ("b.y", 1.5):
        text = page.updated(text, section(name, speedup), ["a.x", "b.y"])
    tally = "1 of 2 targets are met. The others are in\n[`b.y`](#by).\n"
    parts = "Introduction\n", page.HEADING, tally, section("a.x", 5), section("b.y", 1.5)
    assert text == "\n".join(parts)
    assert "| ours | 1230 | 0.5 |" in text


def test_the_page_has_every_benchmark():
    text = (Path(__file__).parents[1] / "docs/performance.md").read_text()
    assert [name for name in discover(CPU) if f"### `{name}`" not in text] == []
