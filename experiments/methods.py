"""No regularizer, and the eight of Wang and Klabjan, each with the settings to choose among."""

from typing import Any

from jaxunsup import rbm

KEEP_RATES = 0.9, 0.75, 0.5
KEPT_FRACTIONS = 0.75, 0.5, 0.2


def candidates(l2: float, quick: bool = False, l2_over_l1: float = 10) -> dict[str, dict[str, Any]]:
    """For each method, its regularizers by label. `l2` is the middle one of the L2 strengths.

    With `quick`, each method has only its middle setting. Adaptive L1 has the weakest L2 beside it.
    """
    strengths, weak = (l2 / 10, l2, 10 * l2), rbm.L2(strength=l2 / 10)
    ladders = {
        "None": ("", [""], lambda _: None),
        "L2": ("strength", strengths, lambda s: rbm.L2(strength=s)),
        "L2 + adaptive L1": (
            "L1 strength",
            [s / l2_over_l1 for s in strengths],
            lambda s: (weak, rbm.AdaptiveL1(strength=s)),
        ),
        "Dropout": ("keep", KEEP_RATES, lambda p: rbm.Dropout(keep_rate=p)),
        "DropConnect": ("keep", KEEP_RATES, lambda p: rbm.DropConnect(keep_rate=p)),
        "Simple pruning": ("keep", KEPT_FRACTIONS, lambda p: rbm.Pruning(kept_fraction=p)),
        "Iterative pruning": (
            "keep",
            KEPT_FRACTIONS,
            lambda p: rbm.Pruning(kept_fraction=p, rounds=3),
        ),
        "Partial Dropout": ("keep", KEEP_RATES, lambda p: rbm.PartialDropout(keep_rate=p)),
        "Partial DropConnect": ("keep", KEEP_RATES, lambda p: rbm.PartialDropConnect(keep_rate=p)),
    }
    return {
        method: {
            word and f"{word} {value:g}": make(value)
            for value in ([values[len(values) // 2]] if quick else values)
        }
        for method, (word, values, make) in ladders.items()
    }
