"""The Brier score of a censored event at one time."""

from prediction.scoring.censored import Failing
from prediction.scoring.metrics import DistributionLoss, Metric


def brier_at(time: float) -> Metric:
    """The metric that is the Brier score of the event by one time, weighted for censoring.

    Parameters
    ----------
    time : float
        In the units of the response. ``metric="brier"`` averages over all times up to the horizon.

    Examples
    --------
    >>> cross_validate("Surv(time, status) ~ sex", datasets.load("lung"), metric=brier_at(365)).metric
    'brier_at'
    """
    need = Failing(time)
    label = f"Brier score at {time:,g}"
    return DistributionLoss("brier_at", label, ("survival",), 1, (0, 1), needs=need, loss=need.brier)
