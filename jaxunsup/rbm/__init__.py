"""Restricted Boltzmann machines: training, regularizers, likelihoods and sampling."""

from jaxunsup.core.failures import DivergedError
from jaxunsup.core.status import Status
from jaxunsup.rbm.data import SparseRows
from jaxunsup.rbm.estimates import Estimate
from jaxunsup.rbm.exact import exact_gradient
from jaxunsup.rbm.fitting import fit
from jaxunsup.rbm.gibbs import gibbs_chain, hidden_means, visible_means
from jaxunsup.rbm.gradients import (
    ContrastiveDivergence,
    Exact,
    Persistent,
    Sampler,
    Tempering,
    cd_gradient,
)
from jaxunsup.rbm.growth import add_hidden_units
from jaxunsup.rbm.likelihood import log_likelihood, log_partition, perplexity
from jaxunsup.rbm.masks import apply_mask, draw_mask
from jaxunsup.rbm.model import RBM, Keep, Mask, Parameters, energy
from jaxunsup.rbm.penalties import penalized
from jaxunsup.rbm.regularizers import (
    L1,
    L2,
    AdaptiveL1,
    DropConnect,
    Dropout,
    PartialDropConnect,
    PartialDropout,
    Pruning,
    Regularizer,
    Terms,
)
from jaxunsup.rbm.sampling import impute, sample
from jaxunsup.rbm.scores import features, free_energy, pseudo_likelihood, reconstruction_error
from jaxunsup.rbm.settings import Settings
from jaxunsup.rbm.softmax import Categorical, ReplicatedSoftmax
from jaxunsup.rbm.training import Trained, train
from jaxunsup.rbm.units import Bernoulli, Gaussian, Units
from jaxunsup.rbm.updates import Info, State, init, step

__all__ = [
    "L1",
    "L2",
    "RBM",
    "AdaptiveL1",
    "Bernoulli",
    "Categorical",
    "ContrastiveDivergence",
    "DivergedError",
    "DropConnect",
    "Dropout",
    "Estimate",
    "Exact",
    "Gaussian",
    "Info",
    "Keep",
    "Mask",
    "Parameters",
    "PartialDropConnect",
    "PartialDropout",
    "Persistent",
    "Pruning",
    "Regularizer",
    "ReplicatedSoftmax",
    "Sampler",
    "Settings",
    "SparseRows",
    "State",
    "Status",
    "Tempering",
    "Terms",
    "Trained",
    "Units",
    "add_hidden_units",
    "apply_mask",
    "cd_gradient",
    "draw_mask",
    "energy",
    "exact_gradient",
    "features",
    "fit",
    "free_energy",
    "gibbs_chain",
    "hidden_means",
    "impute",
    "init",
    "log_likelihood",
    "log_partition",
    "penalized",
    "perplexity",
    "pseudo_likelihood",
    "reconstruction_error",
    "sample",
    "step",
    "train",
    "visible_means",
]
