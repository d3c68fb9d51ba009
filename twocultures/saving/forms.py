"""What some kinds become before they are stored. The table of kinds names these under `prepare`."""

from understanding.display import Detail, Plot, Summary
from understanding.display.blocks import Section
from understanding.inference.estimates import Sandwich
from understanding.inference.pooled_degrees import PooledDegrees


def without_scores(sandwich: Sandwich) -> Sandwich:
    """The covariance is stored, and the scores that it came from may be those of single groups."""
    degrees = sandwich.degrees and PooledDegrees.of(sandwich.degrees)
    return Sandwich(sandwich.rows.take(slice(0)), degrees)


def as_printed(section: Section) -> Summary:
    """Figures and details are code that reads the rows."""
    return Summary(section.title, [b for b in section.blocks if not isinstance(b, Plot | Detail)])
