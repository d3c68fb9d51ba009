from matplotlib.text import Text

import twocultures as tc
import understanding as und


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def test_figures_take_the_labels_of_the_data():
    lung = tc.datasets.load("lung").rename(columns={"time": "t.days"})
    lung.attrs["labels"] = {"t.days": "Days", "sex": "Sex", "ph.ecog": "ECOG", "age": "Age", "status": "Died"}
    assert {"Days", "ECOG"} <= texts(und.kaplan_meier("Surv(t.days, status) ~ ph.ecog", lung).plot())
    fit = und.fit("status ~ age + C(sex) + ph.ecog", lung, event=2)
    assert {"Age", "Sex = 1", "P(Died = 2)"} <= texts(fit.plot_effects("age", by="sex"))
    means = fit.means("age", by="sex", at={"age": [50, 70]})
    assert {"Age", "Sex = 1", "P(Died = 2)"} <= texts(means.plot())
