"""What some kinds become before they are stored. The table of kinds names these under `prepare`."""

from twocultures.saving.packing import CannotSave
from understanding.display import Detail, Plot, Summary
from understanding.display.blocks import Section
from understanding.external.model import Statsmodels
from understanding.inference.estimates import Sandwich
from understanding.inference.pooled_degrees import PooledDegrees


def without_scores(sandwich: Sandwich) -> Sandwich:
    """The covariance is stored, and the scores that it came from may be those of single groups."""
    degrees = sandwich.degrees and PooledDegrees.of(sandwich.degrees)
    return Sandwich(sandwich.rows.take(slice(0)), degrees)


def as_printed(section: Section) -> Summary:
    """Figures and details are code that reads the rows."""
    return Summary(section.title, [b for b in section.blocks if not isinstance(b, Plot | Detail)])


def of_known_estimator(model: Statsmodels) -> Statsmodels:
    if not isinstance(model.model_class, str):
        raise CannotSave(
            f"only {model.class_name}'s own code knows how it predicts, and a saved model holds no code"
        )
    return model
