"""Networks of middle size: a large one, pruned and refined again and again."""

from dataclasses import replace

import numpy as np

from neurodiverse.estimators.front import Contender
from neurodiverse.estimators.growth import GROWTH_ROWS, drop_weakest
from neurodiverse.estimators.lineage import Setting
from neurodiverse.estimators.recipe import Stage
from neurodiverse.estimators.sample import some_rows
from neurodiverse.estimators.small import MAX_HIDDEN
from neurodiverse.evolution.pruning import drop_idle
from neurodiverse.network import Indices, Network, descend, dimensions

_DROPPED = 0.45  # the share of the neurons that each round removes
_WEAK_LINK = 0.12


def thin(
    setting: Setting,
    training: Indices,
    parent: Network,
    stage: Stage,
    rng: np.random.Generator,
    seconds: float,
) -> list[Contender]:
    """Return ever smaller descendants of a network that learned from the training rows."""
    time_used, sample = setting.timer(seconds), setting.sample
    recipe = replace(setting.recipe, turnover=_DROPPED, weak_link=_WEAK_LINK)
    inputs = sample.inputs[some_rows(training, GROWTH_ROWS, rng)]
    n_inputs, max_hidden, _ = dimensions(parent.genes)
    contenders = []
    while parent.n_hidden * (1 - _DROPPED) > MAX_HIDDEN and time_used() < 1:
        genes = parent.genes.map(np.copy)
        drop_weakest(genes, inputs, recipe)
        readout = np.abs(genes.weight[0, max_hidden:] * genes.linked[0, max_hidden:])
        genes.linked[0, max_hidden:, :n_inputs] &= (
            readout[:, :n_inputs] > _WEAK_LINK * readout.max(axis=1, keepdims=True) / 2
        )
        drop_idle(genes)
        versions = []
        for rows in (training, np.arange(len(sample))):
            descent, used, decay = setting.plan_descent(genes, stage, rows, rng)
            descend(genes, sample.rows(used), decay, descent, rng, time_used)
            versions.append(Network(genes.map(np.copy)))
        parent = versions[0]
        contenders.append(Contender([versions[0]], [versions[1]]))
    return contenders
