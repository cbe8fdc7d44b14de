from tests.support.runs import answers, asks, assistant, make_run, model, step, tool, user
from whichspan import attributes as names
from whichspan.investigate.diff import align
from whichspan.investigate.differences import differences
from whichspan.values import markers
from whichspan.values.paths import MISSING


def quote(base="EUR", rate=91.8, **more):
    total = rate if isinstance(rate, str) else rate * 100
    calls = tool("fx_rate", {"base": base}, rate), tool("total", {"rate": rate}, total)
    return make_run(*calls, arguments={"question": "?"}, result=total, **more)


def changes(alignment):
    return [(pair.step.name, pair.change) for pair in alignment.pairs if pair.change != "same"]


def test_equal_runs_do_not_part():
    assert align(quote(), quote()).first is None


def test_a_new_output_is_placed_at_the_step_and_not_at_the_run_around_it():
    first = align(quote(), quote(rate=0.0109)).first
    assert (first.step.name, first.change) == ("fx_rate", "output")
    assert first.outputs == [("result", 91.8, 0.0109, "changed")]


def test_a_new_input_is_told_from_a_new_output():
    first = align(quote(), quote("USD", 83.2)).first
    assert (first.step.name, first.change) == ("fx_rate", "input")


def test_a_new_output_is_still_shown_after_the_runs_have_parted():
    a, b = (make_run(step("plan", {"n": n}, 1), tool("rate", {}, rate)) for n, rate in ((1, 90), (2, 0.01)))
    alignment = align(a, b)
    assert (alignment.first.step.name, alignment.first_new_output.step.name) == ("plan", "rate")


def lookups(*keys):
    return make_run(*(tool("look", {"key": key}, key.upper()) for key in keys))


def test_an_extra_step_does_not_shift_the_ones_after_it():
    alignment = align(lookups(*"abc"), lookups(*"axbc"))
    assert changes(alignment) == [("look", "only_b")]
    assert alignment.first.b.arguments == {"key": "x"}
    assert [pair.step.result for pair in alignment.pairs[1:]] == list("AXBC")
    assert changes(align(lookups(*"axbc"), lookups(*"abc"))) == [("look", "only_a")]


def test_reordered_steps_are_paired_and_marked():
    alignment = align(lookups(*"abcd"), lookups(*"bcda"))
    assert changes(alignment) == [("look", "moved")]
    assert alignment.first.a.arguments == alignment.first.b.arguments == {"key": "a"}


def test_a_new_error_is_a_new_output():
    first = align(make_run(tool("rate", {}, 90)), make_run(tool("rate", {}, error="KeyError: EUR"))).first
    assert first.outputs == [("error", MISSING, "KeyError: EUR", "added")]


def test_tool_call_ids_are_no_difference_but_a_models_words_are():
    def chat(call_id, said):
        history = [user("hi"), asks("rate", {}, call_id), answers(90, call_id)]
        return make_run(model(history[:1], history[1:2]), model(history, [assistant(said)]))

    assert align(chat("call_1", "90"), chat("call_2", "90")).first is None
    first = align(chat("call_1", "90"), chat("call_2", "ninety")).first
    assert (first.step.kind, first.change) == ("model", "output")


def test_hidden_values_are_neither_the_same_nor_different():
    hidden = quote(rate=markers.mask("path"))
    for other in (quote(rate=markers.mask("path")), quote()):
        assert {change for _, change in changes(align(hidden, other))} == {"unknown"}


def test_pseudonyms_differ_only_under_the_same_key():
    def run(digits, key):
        email = markers.pseudonym("email", digits * 12)
        return make_run(tool("who", {}, email), attributes={names.KEY_FINGERPRINT: key})

    assert changes(align(run("a", "k1"), run("b", "k1"))) == [("who", "output")]
    assert changes(align(run("a", "k1"), run("b", "k2"))) == [("who", "unknown")]


def test_differences_reach_into_text_and_see_lost_and_reordered_items():
    assert list(differences('{"a": [1, 2, 3]}', '{"a":[1,3]}')) == [("result.a[1]", 2, MISSING, "removed")]
    assert list(differences([1, 2], [2, 1])) == [("result", [1, 2], [2, 1], "reordered")]
    assert list(differences({"n": 1, "b": 1}, {"n": 1.0, "b": True})) == [("result.b", 1, True, "changed")]
    assert not list(differences({"a": 1, "b": 2}, {"b": 2, "a": 1}, "arguments"))
