"""A clinical paper: from a table with missing values to a Word document.

``python -m case_studies.clinical.study diabetes.docx`` writes it; a name ending in .tex, .md or .html works too.
"""

import sys
from functools import cache

from matplotlib.figure import Figure

import prediction as pred
import twocultures as tc
import understanding as und

# Other versions of numpy may draw other imputations.
TOLERANCE = 0.1
LABELS = {
    "type": "Diabetes",
    "age": "Age (years)",
    "npreg": "Pregnancies",
    "glu": "Glucose (mg/dl)",
    "bp": "Diastolic pressure (mmHg)",
    "skin": "Skinfold (mm)",
    "bmi": "BMI (kg/m²)",
    "ped": "Pedigree score",
}
STEPS = {
    "I(glu / 10)": "Glucose, per 10 mg/dl",
    "I(bmi / 5)": "BMI, per 5 kg/m²",
    "I(bp / 10)": "Diastolic pressure, per 10 mmHg",
    "I(skin / 10)": "Skinfold, per 10 mm",
    "log(ped, 2)": "Pedigree score, per doubling",
}
FORMULA = f"type ~ {' + '.join(STEPS)} + ns(age, df=3)"
MODEL = und.MultiplyImputed(FORMULA, imputations=20, auxiliary=["npreg"])


@cache
def women():
    data = tc.datasets.load("pima_incomplete")
    data.attrs["labels"] = LABELS  # read_table does this for a file that has labels
    return data


@cache
def fit():
    return MODEL.fit(women())


@cache
def odds_ratios():
    labels = {**STEPS, "Rows": "Women", "Events": "With diabetes"}
    return tc.coefficient_table(
        fit(), ratios=True, crude=True, p_values=True, labels=labels, drop="Deviance R²"
    )


@cache
def ages():
    return fit().contrasts("age", at={"age": [25, 35, 45, 55]}, control=25)


@cache
def risks():
    internal = pred.cross_validate(MODEL, women(), pred.KFold(5, repeats=1), jobs=1)
    return {"Cross-validated": internal, "New women": pred.evaluate(fit(), tc.datasets.load("pima_test"))}


def paper():
    return {
        "The women": tc.table_one(women(), "type", smd=True, title="Table 1. Characteristics, by diabetes"),
        "Risk factors": [
            tc.caption("Table 2. Crude and adjusted odds ratios of diabetes", odds_ratios()),
            tc.caption("Figure 1. Average risk by age, with its 95% band", figures()["age"]),
            tc.caption(
                "Table 3. Adjusted odds ratios against the age of 25", ages(), drop=["std_error", "df"]
            ),
        ],
        "Validation": [
            tc.validation_table(risks(), title="Table 4. Discrimination and calibration"),
            tc.caption("Figure 2. ROC curve and calibration in the new women", figures()["validation"]),
        ],
    }


def run() -> dict[str, float | str]:
    ratios = odds_ratios().table["estimate"]
    complete = und.fit(FORMULA, women())
    results: dict[str, float | str] = {"complete_rows": complete.n}
    for term in STEPS:
        results[f"{term}: crude"], results[f"{term}: adjusted"] = ratios.xs(term, level="term")
        errors = (own.coefficients.at[term, "std_error"] for own in (fit(), complete))
        results[f"{term}: error over that of complete rows"] = next(errors) / next(errors)
    results |= {f"age {contrast}": ratio for contrast, ratio in ages()["estimate"].items()}
    for name, risk in risks().items():
        results[f"{name}: auc"], results[f"{name}: brier"] = risk.score("auc"), risk.estimate
        results[f"{name}: slope"] = risk.calibration().slope.estimate
    return results | {"references": len(tc.methods(paper()).references)}


@cache
def figures() -> dict[str, Figure]:
    return {"age": fit().plot_effects("age"), "validation": risks()["New women"].plot()}


if __name__ == "__main__":
    name = sys.argv[1] if sys.argv[1:] else "diabetes.docx"
    print(tc.write_report(paper(), name, "Diabetes in Pima women", methods=True))
