"""What the engine counts as small. Every one is relative, so none depends on the data's units."""

import numpy as np

EPSILON = float(np.finfo(float).eps)
# Added before a logarithm or a division, so that an exact zero gives a large number and not a fault.
TINY = 1e-300

# Iteration stops once the root mean square change in the linear predictor is this small. The step is still taken.
LAST_STEP = 1e-7
# ... and once every score is within this many of its own standard errors of zero.
LAST_SCORE = 1e-5
# A fit counts as converged within these, which leave room for the rounding of very large or very precise data.
CONVERGED_STEP = 1e-5
CONVERGED_SCORE = 1e-3
# Two deviances that differ by less than this share are equal but for rounding.
SAME_DEVIANCE = 1e-11

# A column is aliased when what is new in it is this small beside its spread.
NOTHING_NEW = 1e-10
# The same for cross-products, which square a length and so resolve only half its digits.
NO_INFORMATION = 1e-10
# A combination of coefficients is undetermined when this share of it lies in the null space.
UNDETERMINED = 1e-7
# A row or a group with more leverage than this determines some coefficient alone.
ALL_LEVERAGE = 1 - 1e-5

# A fold that keeps less than this share of the information in some direction is refitted from its rows.
LEAST_FOLD_SHARE = 1e-4
# A fold's iteration stops once no row's linear predictor moves by more than this.
LAST_FOLD_STEP = 5e-8
