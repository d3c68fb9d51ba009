"""A name that a package lacks gets the nearest one that exists."""

import pytest

import prediction as pred
import twocultures as tc
import understanding as und


@pytest.mark.parametrize(
    ("package", "name", "advice"),
    [
        (pred, "RandomForestRegressor", "prediction.Forest?"),
        (pred, "kfold", "prediction.KFold?"),
        (tc, "fit", "understanding.fit?"),
        (tc, "MARS", "prediction.MARS?"),
        (und, "glm", "help(understanding)"),
        (und, "a.b", "a.b"),
    ],
)
def test_an_unknown_name_gets_a_guess(package, name, advice):
    with pytest.raises(AttributeError) as caught:
        getattr(package, name)
    assert advice in str(caught.value)
