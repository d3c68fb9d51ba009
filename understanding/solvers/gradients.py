"""A start from gradients alone, for a family with several linear predictors."""

from functools import partial

import numpy as np

from understanding.arrays import Floats
from understanding.linalg.gram import Gram
from understanding.solvers.objective import Deviance, inputs_of, slope_of
from understanding.solvers.secant import approach
from understanding.tolerances import LAST_STEP


def by_gradients(objective: Deviance, null: Floats, penalty: Gram | None) -> Floats | None:
    """The rough Hessian is that at the `null` parameters, where all rows are alike and it needs no pass over them."""
    basis, family = objective.basis, objective.family
    first = basis.blocks.reduce(lambda block: block.take(slice(1)), lambda own, _: own)
    among = np.zeros((family.predictors,) * 2)
    for a, b, values in family.derivatives(first.y, inputs_of(family, null, first)).information:
        among[a, b] = among[b, a] = values[0]
    information = Gram.of(np.kron(among, basis.gram.toarray()).astype(float, copy=False))
    if (root := (information if penalty is None else information + penalty).inverse_root()) is None:
        return None

    def evaluate(beta: Floats) -> tuple[float, Floats]:
        deviance, gradient = basis.blocks.reduce(partial(slope_of, family, beta))
        pull = np.zeros(len(beta)) if penalty is None else penalty.times(beta)
        return float(deviance + pull @ beta) / 2, pull - gradient

    return approach(evaluate, null, root, LAST_STEP**2 * basis.total_weight / 100)
