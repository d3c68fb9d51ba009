"""What a manuscript leaves out."""

import twocultures as tc
import understanding as und

BIRTHS = tc.datasets.load("birthwt")


def test_captioned_effects_are_one_table():
    text = tc.to_markdown(tc.caption("Table 2", und.fit("low ~ smoke + lwt", BIRTHS).effects()))
    assert "odds ratio" in text and "quartile" not in text and "elasticit" not in text


def test_methods_name_a_set_of_terms_once():
    formulas = {
        "A": "bwt ~ smoke + lwt",
        "B": "bwt ~ smoke + lwt + ht",
        "C": "bwt ~ smoke + lwt",
        "D": "bwt ~ ui",
    }
    table = tc.coefficient_table({name: und.fit(formula, BIRTHS) for name, formula in formulas.items()})
    assert "Models A and C had smoke and lwt. Model B added ht. Model D had ui." in tc.methods(table).text


def test_methods_tell_apart_long_lists_of_terms_of_one_length():
    terms = [f"I(lwt > {100 + 2 * k})" for k in range(27)]
    first, second = (" + ".join(own) for own in (terms[1:], terms[:-1]))
    fits = [und.fit(f"bwt ~ {first}", BIRTHS), und.fit(f"age ~ {second}", BIRTHS)]
    assert "the same" not in tc.methods(fits).text
