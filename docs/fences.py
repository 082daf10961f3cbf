"""For the API reference: show the doctests of docstrings as code."""

import re
from typing import Any

import griffe


class Fences(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **options: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", obj.docstring.value
            )
