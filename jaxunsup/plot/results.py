"""What there is to draw in the object that a user passes."""

from typing import Any


def unwrapped(value: Any) -> Any:
    """The library's own result in a fitted estimator, or else the value itself."""
    found = (getattr(value, name, None) for name in ("result_", "model_", "classifier_"))
    return next((result for result in found if result is not None), value)
