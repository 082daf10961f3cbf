"""Kernel normalized cut, solved directly."""

from jaxunsup.ncut import spectral, wkkm
from jaxunsup.ncut.budgets import Budget, budget
from jaxunsup.ncut.coarsening import group
from jaxunsup.ncut.fitting import Cut, fit
from jaxunsup.ncut.merging import merge
from jaxunsup.ncut.moves import Partition, refine
from jaxunsup.ncut.objective import soft_value, value
from jaxunsup.ncut.prediction import Predictor, predict, predictor
from jaxunsup.ncut.solver import Search, Solution, begin, embed, propose, restart, solve
from jaxunsup.ncut.theory import population_value, risk

__all__ = [
    "Budget",
    "Cut",
    "Partition",
    "Predictor",
    "Search",
    "Solution",
    "begin",
    "budget",
    "embed",
    "fit",
    "group",
    "merge",
    "population_value",
    "predict",
    "predictor",
    "propose",
    "refine",
    "restart",
    "risk",
    "soft_value",
    "solve",
    "spectral",
    "value",
    "wkkm",
]
