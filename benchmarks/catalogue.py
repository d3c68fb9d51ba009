"""Every model of the product, with what its fit offers. The contract suite and the field trial run on this list."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from sklearn.ensemble import ExtraTreesRegressor

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.distributions.families import FAMILIES

ANALYSES = frozenset({"checks", "effects", "effect_curve", "plot_effects", "vif", "influence"})
COEFFICIENTS = frozenset({"coefficients"})
POSTERIOR = COEFFICIENTS | ANALYSES | {"covariance"}
REGRESSION = POSTERIOR | {"anova", "test", "confint", "to_statsmodels"}
OF_STATSMODELS = COEFFICIENTS | {"covariance", "effects", "effect_curve", "plot_effects", "to_statsmodels"}
OF_STATSMODELS |= {"anova", "test"}
OF_ABSORBED = REGRESSION - {"checks", "vif", "influence", "to_statsmodels"}
OF_SURVIVAL = COEFFICIENTS | {"covariance", "anova", "test", "confint"} | ANALYSES - {"vif", "influence"}
NOTHING = frozenset()

# The response that suits a family. A family that is not listed takes positive numbers, or counts if it is discrete.
_RESPONSES = {"gaussian": "number", "multinomial": "classes", "ordinal": "ordered", "binomial": "event"}
_RESPONSES["quasibinomial"] = "trials"


@dataclass(frozen=True)
class Entry:
    """`make` takes a formula for a `response` of one kind: number, positive, log, event, trials, count, zeros
    (counts with some), amount (from 0 up), share, tailed (a number, with outliers), classes, ordered, survival or
    entry (survival with a start). With `smooth`, its first number stands in ``s()``.

    `offers` lists the methods that the fit has, of those of a regression. With `shortcut`, cross-validation must
    not refit. `most_rows` keeps a slow model's trials short.
    """

    response: str
    make: Callable[[str], und.Model]
    offers: frozenset[str] = NOTHING
    shortcut: bool = False
    most_rows: int = 1500
    smooth: bool = False


def _response_for(family, link):
    if family.name == "gaussian" and link != "identity":
        return "positive"
    return _RESPONSES.get(family.name, "count" if family.discrete else "positive")


def _regression(response, shortcut=True, most_rows=10**7, **options):
    return Entry(response, partial(und.Regression, **options), REGRESSION, shortcut, most_rows)


def _joint(response, **options):
    """A part that is given as ... takes the formula's first term."""

    def make(formula):
        first = formula.split(" ~ ", 1)[1].split(" + ")[0].split(" * ")[0]
        return und.Regression(
            formula, **{name: f"~ {first}" if v is ... else v for name, v in options.items()}
        )

    return Entry(response, make, REGRESSION, True, 50_000)


def _penalised(response, make, offers=COEFFICIENTS, most_rows=20_000):
    return Entry(response, make, offers, True, most_rows)


def _absorbed(formula, **options):
    """The last term is absorbed, and so is any other that is called a factor."""
    left, right = formula.split(" ~ ", 1)
    *terms, last = right.split(" + ")
    terms = [f"absorb({term})" if re.fullmatch(r"C\([^()]*\)", term) else term for term in terms]
    return und.Absorbed(f"{left} ~ {' + '.join([*terms, f'absorb({last})'])}", **options)


def _mixed(formula, make=und.Mixed, **options):
    """The last term becomes the grouping. benchmarks/mixed_field.py tries more natural formulas."""
    fixed, _, last = formula.replace(" ~ ", " ~ 1 + ", 1).rpartition(" + ")
    return make(f"{fixed.replace(' ~ 1 + ', ' ~ ')} + (1 | {last})", **options)


def _surface(formula):
    """The first two smooths become one surface; or the only one and the next term, if that is z."""
    pair = r"\bs\(([^()]+)\) \+ (?:s\(([^()]+)\)|(z)\b)"
    return und.Additive(re.sub(pair, r"te(\1, \2\3, k=3)", formula, count=1))


def _curve(formula):
    """An exponential in the first number, from a level that may vary by the last term."""
    left, right = formula.split(" ~ ", 1)
    terms = right.split(" + ")
    x = next((term[2:-1] for term in terms if term.startswith("s(")), terms[0])
    by = f"[{terms[-1]}]" if re.fullmatch(r"g|C\(.*\)", terms[-1]) else ""
    return und.Nonlinear(f"{left} ~ base_{by} + rise_ * exp(rate_ * {x})")


def _paths(formula):
    """The first term acts on the others, and both on the response."""
    left, right = formula.split(" ~ ", 1)
    first, _, others = right.partition(" + ")
    later = f"later <~ {others}; later ~ first; outcome ~ later" if others else ""
    return und.PathModel(f"first <~ {first}; outcome =~ {left}; outcome ~ first; {later}", replicates=99)


REGRESSIONS = [
    *(
        _regression(
            _response_for(family, link),
            shortcut=not (own := replace(family, link_name=link)).has_pole and not own.forgives_outliers,
            family=family.name,
            link=link,
        )
        for family in FAMILIES.values()
        for link in family.links
        if not family.needs_joint
    ),
    _joint("zeros", family="poisson", zero_inflation="~ 1"),
    _joint("zeros", family="negative_binomial", zero_inflation=...),
    _joint("zeros", family="negative_binomial", hurdle=...),
    _joint("amount", family="gamma", hurdle=...),
    _joint("amount", family="tweedie"),
    _joint("share", family="beta"),
    _joint("tailed", family="student_t"),
    _joint("number", dispersion=...),
    _regression("number"),
    _regression("log"),
    _regression("event"),
    _regression("trials"),
    _regression("classes"),
    _regression("number", covariance="hc3"),
    _regression("event", covariance="hc1"),
    _regression("event", False, 20_000, method="firth"),
    _regression("trials", False, method="min_chi2"),
]

OTHERS = [
    Entry("number", und.Quantile, OF_STATSMODELS - {"to_statsmodels"} | {"anova"}, most_rows=20_000),
    Entry("classes", und.LDA, COEFFICIENTS, most_rows=20_000),
    _penalised("log", und.Ridge, POSTERIOR),
    _penalised("event", partial(und.Ridge, penalty=2.0), POSTERIOR),
    _penalised("positive", partial(und.Ridge, family="gamma"), POSTERIOR, 3000),
    Entry("count", partial(und.Ridge, family="negative_binomial"), COEFFICIENTS),
    Entry("classes", und.Ridge, COEFFICIENTS),
    Entry("ordered", partial(und.Ridge, penalty=2.0, family="ordinal"), COEFFICIENTS),
    _penalised("number", und.Lasso),
    _penalised("count", partial(und.ElasticNet, penalty=0.05, family="poisson")),
    _penalised("number", partial(und.PCR, components=1)),
    _penalised("number", und.PLS),
    _penalised("number", und.BayesianRidge, POSTERIOR),
    Entry("number", und.Additive, POSTERIOR | {"anova"}, most_rows=20_000, smooth=True),
    Entry("event", und.Additive, POSTERIOR | {"anova"}, most_rows=5000, smooth=True),
    Entry("count", partial(und.Additive, family="negative_binomial"), POSTERIOR | {"anova"}, smooth=True),
    Entry("number", _surface, POSTERIOR | {"anova"}, smooth=True),
    Entry("log", _absorbed, OF_ABSORBED, True, 10**7),
    Entry("count", partial(_absorbed, family="poisson"), OF_ABSORBED, most_rows=10**7),
    Entry("log", _mixed, REGRESSION - {"to_statsmodels"}, True, 20_000),
    Entry("event", _mixed, REGRESSION - {"to_statsmodels"}, True, 5000),
    Entry("count", partial(_mixed, family="negative_binomial"), REGRESSION - {"to_statsmodels"}, True),
    Entry("log", partial(_mixed, make=und.BayesianRidge), POSTERIOR, most_rows=300),
    Entry("number", und.Stepwise, COEFFICIENTS | ANALYSES),
    Entry("survival", und.Survival, OF_SURVIVAL, most_rows=10**6),
    Entry("entry", und.Survival, OF_SURVIVAL, most_rows=10**6),
    Entry("survival", partial(und.Survival, family="weibull"), OF_SURVIVAL, most_rows=10**6),
    Entry("entry", partial(und.Survival, family="lognormal"), OF_SURVIVAL, most_rows=10**6),
    Entry("survival", partial(und.Ridge, penalty=2.0), COEFFICIENTS),
    Entry("survival", partial(und.Lasso, penalty=0.02), COEFFICIENTS),
    Entry("survival", und.Stepwise, COEFFICIENTS | {"checks"}),
    Entry("entry", partial(pred.Boosting, rounds=15)),
    Entry("number", _curve, POSTERIOR | {"test", "confint"}, most_rows=20_000, smooth=True),
    Entry("number", _paths, COEFFICIENTS, most_rows=5000),
    Entry("log", partial(und.Statsmodels, model_class="RLM"), OF_STATSMODELS),
    Entry("count", partial(und.Statsmodels, model_class="GLM", family="poisson"), OF_STATSMODELS),
    Entry("classes", partial(und.Statsmodels, model_class="MNLogit"), OF_STATSMODELS),
    Entry("number", partial(pred.Learner, estimator=ExtraTreesRegressor(5))),
    Entry("event", pred.Tree),
    Entry("classes", partial(pred.Forest, trees=10)),
    Entry("number", pred.Boosting),
    Entry("log", pred.SVM, most_rows=500),
    Entry("number", pred.NeuralNet, most_rows=300),
    Entry("number", pred.MARS, COEFFICIENTS),
    Entry("event", pred.MARS, COEFFICIENTS),
    Entry("number", lambda formula: pred.Committee([formula, pred.Tree(formula)])),
    Entry("number", lambda formula: pred.Tuned(und.Ridge(formula)), POSTERIOR),
    Entry("event", lambda formula: pred.Tuned(und.Lasso(formula), {"penalty": [0.1, 0.01]}), COEFFICIENTS),
    Entry("event", pred.Thresholded),
    Entry("number", partial(tc.TermSearch, max_terms=2), most_rows=500),
    Entry("classes", tc.TermSearch, most_rows=300),
    Entry("event", pred.Imputed, POSTERIOR - {"covariance"} | {"anova"}),
    Entry("log", partial(und.MultiplyImputed, imputations=3), OF_ABSORBED - {"confint"}),
]

ENTRIES = [*REGRESSIONS, *OTHERS]
