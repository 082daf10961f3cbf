"""Deep belief networks, deep Boltzmann machines, and classifiers made from them."""

from jaxunsup.deep import classifier, dbm, dbn
from jaxunsup.deep.dbm import DBM
from jaxunsup.deep.dbn import DBN
from jaxunsup.deep.finetuning import finetune
from jaxunsup.deep.network import Network
from jaxunsup.deep.prediction import Classifier, predict, predict_proba
from jaxunsup.deep.stack import features

__all__ = [
    "DBM",
    "DBN",
    "Classifier",
    "Network",
    "classifier",
    "dbm",
    "dbn",
    "features",
    "finetune",
    "predict",
    "predict_proba",
]
