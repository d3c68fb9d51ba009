"""The attributes that each kind of result gives to its JSON. A subclass gives those of its parents too."""

from prediction.analysis.benefit import DecisionCurve
from prediction.analysis.dependence import Importance, PartialDependence
from prediction.analysis.discrimination import Roc, RocCurve, RocDifference
from prediction.analysis.drift import Drift
from prediction.analysis.lorenz import Lorenz
from prediction.analysis.ranks import PitHistogram, Rootogram
from prediction.analysis.subgroups import Subgroups
from prediction.analysis.thresholds import CostCurve
from prediction.complexity import EffectiveDf
from prediction.inspection.bounds import StructuralRisk
from prediction.inspection.decomposition import BiasVariance
from prediction.inspection.learning import LearningCurve
from prediction.learners.mars.model import MarsFit
from prediction.risk.result import Risk
from prediction.three_way import Choice
from twocultures.evidence.base import Evidence
from twocultures.report.baseline import TableOne
from twocultures.report.coefficients import CoefficientTable
from twocultures.report.paragraph import Methods
from twocultures.report.performance import ValidationTable
from twocultures.suggestion.price import Price
from twocultures.suggestion.result import Suggestion
from understanding.absorbed.fit import AbsorbedFit
from understanding.exploration.correspondence import Correspondence
from understanding.exploration.factor_map import FactorMap
from understanding.exploration.scaling import Scaling
from understanding.fits import Fit
from understanding.imputation.patterns import MissingValues
from understanding.inference.estimates import EstimatedFit
from understanding.inference.hypotheses import Hypothesis
from understanding.inference.linear import LinearFit
from understanding.mixed.shared import RandomEffectsFit
from understanding.nonlinear.fit import NonlinearFit
from understanding.paths.fit import PathFit
from understanding.quantile.fit import FittedQuantiles
from understanding.regression.correlations import Correlations
from understanding.regression.discriminant import DiscriminantFit
from understanding.regression.joint_fit import JointFit
from understanding.selection.averaging import Average
from understanding.selection.stepwise import Searched
from understanding.selection.subsets import Subsets
from understanding.shrinkage.fit import ShrinkageFit
from understanding.survival.fit import SurvivalFit
from understanding.survival.product_limit import KaplanMeier
from understanding.wrapped import WrappedFit

_INTERVAL = ("estimate", "lower", "upper")
EXPORTS: dict[type, tuple[str, ...]] = {
    Fit: ("n", "df", "loglik", "aic", "bic"),
    LinearFit: ("deviance", "r2", "adj_r2", "sigma"),
    EstimatedFit: ("coefficients",),
    ShrinkageFit: ("coefficients",),
    DiscriminantFit: ("coefficients",),
    MarsFit: ("coefficients",),
    Searched: ("coefficients",),
    RandomEffectsFit: ("sigma", "variances", "correlations", "conditional_aic"),
    AbsorbedFit: ("within_r2",),
    JointFit: ("shapes",),
    FittedQuantiles: ("goodness",),
    NonlinearFit: ("deviance", "r2", "sigma"),
    PathFit: (
        "coefficients",
        "loadings",
        "outer_weights",
        "indirect_effects",
        "total_effects",
        "reliability",
    ),
    SurvivalFit: ("events", "concordance", "horizon", "ratios"),
    KaplanMeier: ("formula", "table"),
    MissingValues: ("n", "table"),
    Hypothesis: ("df",),
    Correlations: ("formula", "n", "r2", "table"),
    Average: ("coefficients",),
    Subsets: ("best", "n", "table"),
    FactorMap: ("n", "eigenvalues"),
    Correspondence: ("df", "table"),
    Scaling: ("metric",),
    Risk: ("metric", *_INTERVAL, "n"),
    RocCurve: ("lower", "upper", "auc"),
    Roc: ("n",),
    RocDifference: _INTERVAL,
    Importance: ("table",),
    PartialDependence: ("table",),
    CostCurve: ("table",),
    DecisionCurve: ("table",),
    Lorenz: ("table",),
    PitHistogram: ("table",),
    Rootogram: ("table",),
    Subgroups: ("table", "risk"),
    EffectiveDf: ("estimate",),
    StructuralRisk: ("n", "table"),
    BiasVariance: ("table",),
    LearningCurve: ("table", "risk"),
    Choice: ("table", "risk"),
    CoefficientTable: ("table",),
    ValidationTable: ("table",),
    TableOne: ("table",),
    Methods: ("text",),
    Evidence: ("recommended", "best", "verdict", "table", "test_table"),
    Suggestion: ("formula", "steps", "risk"),
    Drift: ("n", "drifted", "table"),
    Price: ("formula", *_INTERVAL),
}


def exported(result: object) -> list[str]:
    names = [name for kind, own in EXPORTS.items() if isinstance(result, kind) for name in own]
    if isinstance(result, WrappedFit):
        names += (n for n in exported(result.inner) if result.forwarded is None or n in result.forwarded)
    return list(dict.fromkeys(names))
