from pathlib import Path

import pytest

from tests.support.tracing import write
from whichspan import PolicyError
from whichspan.policy import load_policy


def test_without_a_file_everything_has_a_default():
    policy = load_policy()
    assert (policy.file, policy.redact.preset, policy.capture.detail) == (None, "standard", "values")


def test_the_file_and_its_store_are_found_from_a_folder_below(monkeypatch, tmp_path):
    write({"whichspan.toml": 'service = "quotes"', "a/b/x": ""})
    monkeypatch.chdir("a/b")
    policy = load_policy()
    assert (policy.service, policy.store_dir) == ("quotes", tmp_path / ".whichspan")


def test_an_argument_outranks_the_variable_which_outranks_the_nearest_file(monkeypatch):
    write({name + ".toml": f'service = "{name}"' for name in ("whichspan", "variable", "argument")})
    monkeypatch.setenv("WHICHSPAN_POLICY", "variable.toml")
    assert load_policy().service == "variable"
    assert load_policy("argument.toml").service == "argument"


def test_a_named_file_must_exist(monkeypatch):
    monkeypatch.setenv("WHICHSPAN_POLICY", "gone.toml")
    with pytest.raises(PolicyError, match=r"gone.toml: no such policy file \(named by WHICHSPAN_POLICY\)"):
        load_policy()


def test_a_file_saved_on_windows_reads_the_same():
    Path("whichspan.toml").write_bytes(b'\xef\xbb\xbfservice = "caf\xc3\xa9"\r\n[sample]\r\nrate = 1\r\n')
    assert (load_policy().service, load_policy().sample.rate) == ("café", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[redcat]", "unknown key 'redcat'; did you mean 'redact'?"),
        ('[redact]\npreset = "standrd"', "redact.preset: unknown value 'standrd'; did you mean 'standard'?"),
        ('[redact]\nkeys = "pin"', "redact.keys: expected a list, got text in quotes"),
        ("[redact]\npatterns = ['(?=a)']", "is not a valid RE2 pattern"),
        ("[redact]\npatterns = ['a*']", "matches empty text"),
        ('[redact.paths]\nlookup = ["notes"]', "'notes' is not a value path"),
        ("[sample]\nrate = 10", "sample.rate: expected a number <= 1.0"),
        ("[sample]\nrate = nan", "sample.rate: expected a number"),
        ('[sample]\nslower_than = "soon"', "'soon' is not a duration"),
        ('[store]\nmax_size = "1"', "'1' is not a size"),
        ('[export]\nendpoint = "localhost:4318"', "endpoint should start with http://"),
        ('[instrument]\ntools = ["quotes.tools.fx_rate"]', 'should read "module:function"'),
        ('[instrument]\ntools = ["app.py:fx_rate"]', 'should read "module:function"'),
        ('[contract]\ntool = "a"\nmin = 1', "write [[contract]], with two brackets"),
        ('[[contract]]\ntool = "a"\nschema = {items = {minimun = 1}}', "did you mean 'minimum'?"),
        ('[[contract]]\ntool = "a"\nschema = {"$schema" = []}', "$schema should be"),
        ("[[contract]]\ntool = 'a'\nmin = 1\npath = 'result[\"\\q\"]'", "is not a value path"),
        ("[[contract]]\nmin = 1", "contract #1: the key 'tool' is missing"),
        ('[[contract]]\ntool = "a"', "contract #1: this contract checks nothing"),
        ('[[contract]]\ntool = "a"\nmin = "1"', "should be a number, without quotes"),
        ('[[contract]]\ntool = "a"\nmin = 2\nmax = 1', "nothing could pass"),
        ('[[contract]]\ntool = "a"\ntype = "numbr"', "did you mean 'number'?"),
        ('[[contract]]\ntool = "a"\nschema = {type = "flot"}', "not valid JSON Schema"),
        ('[[contract]]\ntool = "a"\ncomes_from = "retrieve"', "should read like"),
        ('[[contract]]\ntool = "a"\ncheck = "is_sane"', "should name a function"),
        ('[[contract]]\ntool = "a"\nmin = 1\nwhen = {quote = "INR"}', "'quote' is not a value path"),
        ("service = quotes", "is not valid TOML: Invalid value (at line 1, column 11)"),
    ],
)
def test_a_mistake_is_refused_with_the_file_and_the_place(text, message):
    write({"whichspan.toml": text})
    with pytest.raises(PolicyError) as refusal:
        load_policy()
    assert "whichspan.toml: " in str(refusal.value)
    assert message in str(refusal.value)


def test_a_condition_may_be_written_as_a_dotted_key():
    write({"whichspan.toml": '[[contract]]\ntool = "a"\nmin = 1\nwhen = { arguments.quote = "INR" }'})
    assert [(path.text, wanted) for path, wanted in load_policy().contract[0].conditions()] == [
        ("arguments.quote", "INR")
    ]


def test_a_misspelt_kill_switch_is_refused(monkeypatch):
    monkeypatch.setenv("WHICHSPAN_ON_VIOLATION", "makr")
    with pytest.raises(PolicyError, match="did you mean 'mark'"):
        load_policy()
