"""Deep Boltzmann machines: undirected layers, pre-trained greedily and then trained jointly."""

from jaxunsup.deep.dbm.inference import augment, impute, log_partition, lower_bound, sample
from jaxunsup.deep.dbm.model import DBM, unfold
from jaxunsup.deep.dbm.pretraining import pretrain
from jaxunsup.deep.dbm.training import fit, init, step, train
from jaxunsup.deep.stack import features

__all__ = [
    "DBM",
    "augment",
    "features",
    "fit",
    "impute",
    "init",
    "log_partition",
    "lower_bound",
    "pretrain",
    "sample",
    "step",
    "train",
    "unfold",
]
