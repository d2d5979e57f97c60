import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banditlab.plugins.spec import parse_spec


def test_values_are_toml_or_else_text():
    text = (
        "a.py:B,hidden=[100, 50], rate=1e-3,on=true,path=it's.csv,q='x,y',t={a=1,b=2},d=2026-01-02"
    )
    spec = parse_spec(text)
    assert (spec.target, spec.label) == ("a.py:B", text)
    assert spec.options == {
        **{"hidden": [100, 50], "rate": 0.001, "on": True, "path": "it's.csv"},
        **{"q": "x,y", "t": {"a": 1, "b": 2}, "d": "2026-01-02"},
    }


def test_a_label_is_not_an_option():
    spec = parse_spec("greedy,label=Mine")
    assert (spec.label, spec.options) == ("Mine", {})


def test_a_name_that_looks_like_a_number_stays_as_typed():
    spec = parse_spec("table,label=1.50,as=1e3")
    assert (spec.label, spec.options) == ("1e3", {"label": "1.50"})


@settings(derandomize=True)
@given(st.text(" ,=[]{}'\"\\aé"))
def test_any_quoted_text_survives(text):
    quoted = json.dumps(text, ensure_ascii=False)
    assert parse_spec(f"x,a={quoted},b=1").options == {"a": text, "b": 1}


@pytest.mark.parametrize("text", ["a,b", "a,b=[1,2", 'a,b="x', "a,b=1,b=2", "a,=1"])
def test_malformed_specs_are_refused(text):
    with pytest.raises(ValueError, match=r"option|unbalanced"):
        parse_spec(text)
