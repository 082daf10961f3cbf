"""Kernel normalized cut, solved directly."""

from jaxunsup.ncut import kmeans, spectral, wkkm
from jaxunsup.ncut.budgets import Budget, budget
from jaxunsup.ncut.coarsening import group
from jaxunsup.ncut.fitting import fit
from jaxunsup.ncut.merging import merge
from jaxunsup.ncut.moves import Partition, refine
from jaxunsup.ncut.objective import soft_value, value
from jaxunsup.ncut.prediction import Predictor, predict, predictor
from jaxunsup.ncut.regions import Regions, superpixels
from jaxunsup.ncut.results import Cut
from jaxunsup.ncut.segmentation import Segmentation, segment
from jaxunsup.ncut.solver import Search, Solution, begin, embed, propose, restart, solve
from jaxunsup.ncut.theory import population_value, risk

__all__ = [
    "Budget",
    "Cut",
    "Partition",
    "Predictor",
    "Regions",
    "Search",
    "Segmentation",
    "Solution",
    "begin",
    "budget",
    "embed",
    "fit",
    "group",
    "kmeans",
    "merge",
    "population_value",
    "predict",
    "predictor",
    "propose",
    "refine",
    "restart",
    "risk",
    "segment",
    "soft_value",
    "solve",
    "spectral",
    "superpixels",
    "value",
    "wkkm",
]
