"""The Python blocks of each page run, in order, as one script."""

import re
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", PAGES)
def test_page_runs(name):
    with jax.numpy_rank_promotion("allow"):
        exec(compile(PAGES[name], name, "exec"), {"__name__": "page"})
