"""What a theory of binding costs in risk, on the calibration curve of an assay."""

from functools import cache

from matplotlib.figure import Figure

import prediction as pred
import twocultures as tc
import understanding as und

TOLERANCE = 5e-3  # forests differ a little between releases of scikit-learn
MODELS = {
    "saturation": und.Nonlinear("density ~ top * (1 - exp(-rate * conc))"),
    "binding": und.Nonlinear("density ~ top * conc / (ed50 + conc)"),
    "binding with blank": und.Nonlinear("density ~ low + (top - low) * conc / (ed50 + conc)"),
    "Hill": und.Nonlinear("density ~ low + (top - low) / (1 + (ed50 / conc)^hill)"),
    "spline": "density ~ ns(log(conc), 4)",
    "forest": pred.Forest("density ~ conc", trees=30),
}


@cache
def study():
    """Rows of one run share its errors, and the curve is for a new run: each is held out in turn."""
    return tc.compare(MODELS, tc.datasets.load("dnase"), pred.LeaveOneOut(), groups="Run")


def run() -> dict[str, float | str]:
    found, fits = study(), study().fits
    ed50, hill = fits["binding with blank"].coefficients.loc["ed50"], fits["Hill"].coefficients.loc["hill"]
    # Rows without the two highest concentrations, which a curve must then predict from its shape.
    assay = tc.datasets.load("dnase")
    low, high = assay[assay.conc < 5], assay[assay.conc > 5]
    beyond = tc.compare(MODELS, low, pred.KFold(2, 1), groups="Run", test=high).test_table
    return {
        **{f"{name} rmse": risk.estimate for name, risk in found.risks.items()},
        **{f"{name} aic": fit.aic for name, fit in fits.items() if name != "forest"},
        **{f"{name} beyond": value for name, value in beyond["risk"].items()},
        **{f"ed50 {column}": ed50[column] for column in ("estimate", "lower", "upper")},
        **{f"hill {column}": hill[column] for column in ("estimate", "lower", "upper")},
        "recommended": found.recommended,
    }


def figures() -> dict[str, Figure]:
    return {"curve": study().fits["binding with blank"].plot_curve()}
