from pathlib import Path

import pytest

from tests.support.tracing import write

from .projects import QUOTES, app, edit, failures, golden, whichspan

CASE = "case: dollars\ninput: {question: 100 USD}\n"


@pytest.fixture(autouse=True)
def _quotes():
    app(QUOTES)


def test_a_case_with_only_the_four_keys_finds_the_projects_run():
    case = """
        case: dollars
        input: 100 USD
        assert:
          must_contain: [total, 8320]
          must_not_contain: sorry
          max_words: 3
          type: string
        side_effects: {write_files: false, send_email: false, create_ticket: false, http_post: false}
    """
    outcome = golden(case)
    assert (outcome.status, outcome.stdout.split()[:2]) == (0, ["passed", "dollars"])
    for chosen in ("dollars", "golden", "golden/case.yaml"):
        assert (
            whichspan("golden", chosen).stdout == whichspan("golden", "run", chosen).stdout == outcome.stdout
        )


@pytest.mark.parametrize(
    ("holds", "fails", "message"),
    [
        (
            "must_contain: inr",
            "must_contain: USD",
            'the answer is "Total: 8320.0 INR", but the case expects it to contain "USD"',
        ),
        ("must_not_contain: USD", "must_not_contain: [x, INR]", 'not to contain "INR"'),
        ("max_words: 3", "max_words: 2", "(3 words), but the case expects at most 2 words"),
        ("matches: ^Total", "matches: ^total", "text that matches ^total"),
        (
            "step: fx_rate, min: 1, max: 500",
            "step: fx_rate, max: 5e1",
            "result of fx_rate is 83.2, but the case expects a number of at most 50",
        ),
        ("step: fx_rate, not_equals: 0.0109", "step: fx_rate, not_equals: 83.20", "any other value"),
        (
            "step: plan, path: 'result[1]', one_of: [USD]",
            "step: plan, path: 'result[2]', one_of: [USD]",
            "result[2] of plan is missing",
        ),
        (
            "tool: fx_*, path: arguments.base, equals: USD",
            "step: fx_rat, equals: 1",
            "never called (did you mean 'fx_rate'?)",
        ),
        (
            "step: refund, called: false",
            "step: fx_rate, called: no",
            "called 1 time, where the case expects 0",
        ),
        ("step: fx_rate, called: 1", "step: fx_rate, called: 2", "expects 2"),
        (
            "step: fx_rate, when: {arguments.base: EUR}, equals: 1",
            "step: fx_rate, when: {arguments.base: USD}, equals: 1",
            "expects 1",
        ),
        (
            "step: compute_total, path: arguments.rate, comes_from: 'fx_rate:result'",
            "step: compute_total, path: arguments.amount, comes_from: 'fx_rate:result'",
            "already had",
        ),
        (
            "raises: false",
            "raises: KeyError, name: strict, message: See the wiki.",
            "strict: answer returned, where the case expects it to raise KeyError. See the wiki.",
        ),
    ],
)
def test_each_assertion_can_hold_and_can_fail(holds, fails, message):
    assert failures(f"{CASE}assert: {{{holds}}}") == ""
    assert message in failures(f"{CASE}assert: [{{{fails}}}]")


def test_an_exception_or_a_broken_contract_fails_a_case_unless_it_is_expected():
    case = "case: francs\ninput: 5 CHF\n"
    assert "answer raised KeyError: 'CHF'" in failures(case)
    assert 'app.py", line' in failures(case)
    assert failures(case + "assert: {raises: KeyError}") == ""
    for how in ("block", "mark"):
        app(QUOTES, toml=f'[[contract]]\nname = "sane"\ntool = "fx_rate"\nmin = 1\non_violation = "{how}"')
        assert "the contract sane" in failures("case: euros\ninput: 5 EUR")
        assert failures("case: euros\ninput: 5 EUR\nassert: {violates: sane}") == ""
        assert "expected to be broken" in failures(CASE + "assert: {violates: sane}")


def test_tools_can_be_given_answers():
    stubs = "recorded:\n- {tool: fx_rate, arguments: {base: EUR}, result: 90}\n"
    stubs += "- {tool: fx_rate, error: 'TimeoutError: slow'}\n"
    assert failures(f"case: a\ninput: 2 EUR\nassert: {{must_contain: 180}}\n{stubs}") == ""
    assert failures(f"case: a\ninput: 2 USD\nassert: {{raises: TimeoutError}}\n{stubs}") == ""
    assert failures(f"case: a\ninput: 2 USD\nassert: {{must_contain: 166.4}}\nlive: fx_rate\n{stubs}") == ""


def test_assertions_see_real_values_and_failures_do_not_show_them():
    app(
        "@whichspan.run\ndef greet():\n"
        "    return 'Write to jo@example.com sk-proj-0123456789abcdefghijklmnop'"
    )
    assert failures("case: a\nassert: {must_contain: jo@example.com}") == ""
    outcome = golden("case: a\nassert: {must_not_contain: jo@example.com}")
    assert outcome.status == 1
    golden("case: a\nassert: {max_words: 9}", "accept")
    shown = outcome.text + Path("snapshots/greet/v1/a.yaml").read_text()
    assert "Write to" in shown
    assert "jo@" not in shown
    assert "sk-proj" not in shown


SUPPORT = """
    TOPICS = {}

    @whichspan.tool(effect="reset_password")
    def reset_password(user):
        raise SystemError

    @whichspan.run
    def chat(user, message, history=()):
        if "log in" in message:
            TOPICS[user] = "password"
            reset_password(user)
        elif "invoice" in message:
            TOPICS[user] = "billing"
        return f"About {TOPICS[user]}, after {[each['role'] for each in history]}"
"""
TURNS = """
    case: changes the subject
    input: {user: u1}
    history: history
    turns:
      - I can't log in
      - input: And my invoice?
        assert:
          - must_contain: "['user', 'assistant']"
          - {step: reset_password, called: false}
    assert:
      - must_not_contain: password
      - {step: reset_password, called: 1, path: arguments.user, equals: u1}
"""


def test_a_case_may_be_several_turns():
    app(SUPPORT)
    assert failures(TURNS) == ""
    edit('TOPICS[user] = "billing"', "reset_password(user)")
    told = failures(TURNS)
    assert "turn 2: reset_password was called 1 time" in told
    assert 'not to contain "password"' in told


def test_with_several_runs_the_case_has_to_name_one():
    app(QUOTES + "\n@whichspan.run(name='other')\ndef second():\n    return 1")
    assert "could be any of app:answer, app:second" in golden(CASE).stderr
    for run in ("answer", "app:answer"):
        assert failures(f"{CASE}run: {run}") == ""
    assert failures("case: a\nrun: fx_rate\ninput: USD\nassert: {equals: 83.2}") == ""
    write({"unmarked.py": "print('IMPORTED')\ndef main():\n    pass"})
    for run in ("unmarked:main", "os:getcwd"):
        outcome = golden(f"case: a\nrun: {run}")
        assert outcome.status == 2
        assert "IMPORTED" not in outcome.text


def test_a_broken_case_does_not_keep_the_others_from_running():
    write(
        {
            "golden/a.yaml": "case: a\nasert: {}",
            "elsewhere/b.yml": "case: b\ninput: 1 USD\nassert: {max_words: 9}",
        }
    )
    write({"docker-compose.yml": "services: {case: {}}", "golden/twin.yaml": "case: B\ninput: 1 USD"})
    outcome = whichspan("golden")
    assert outcome.status == 2
    assert "golden/a.yaml: unknown key 'asert'; did you mean 'assert'?" in outcome.stderr
    assert "'B' is taken by 'b'" in outcome.stderr
    assert "passed    b" in outcome.stdout


def test_a_misspelt_parameter_is_not_taken_for_a_value():
    assert "did you mean 'question'" in golden("case: a\ninput: {questoin: 1 USD}").stderr


def test_another_tools_golden_files_are_left_alone():
    write({"tests/golden/theirs.yaml": "case: a\ninput: 1\nexpected: 2"})
    assert golden(CASE).status == 0


def test_no_cases_is_not_a_pass():
    assert whichspan("golden").status == 1


REPORT = '''
    @whichspan.tool
    def days():
        return 30

    @whichspan.run
    def report():
        days()
        return """# Retention
    ## Drafts
    - Drafts are kept for 30 days.
    - Published files stay for 365 days.

    Exports need the approval of the video lead."""
'''
LOOSE = "case: retention\nassert: {must_contain: 30 days}\n"


def test_drift_from_the_last_known_good_is_shown_even_when_every_assertion_passes():
    app(REPORT)
    assert golden(LOOSE, "accept", "--version", "v13").status == 0
    assert Path("snapshots/report/v13/retention.yaml").exists()
    assert "changed" not in whichspan("golden").stdout
    edit(
        "## Drafts\n- Drafts are kept for 30 days.\n- Published",
        "Drafts are generally kept for 30 days. Published",
    )
    edit("\nExports need the approval of the video lead.", "")
    outcome = whichspan("golden")
    assert outcome.status == 0
    for expected in (
        "changed since v13",
        'lost content: "Exports need the approval of the video lead."',
        'new hedge: "generally"',
        "format drift: level 2 headings: 1 before, none now",
        "a list was flattened",
        "- ## Drafts",
    ):
        assert expected in outcome.stdout
    assert whichspan("golden", "--strict").status == 1

    assert "report/v14/" in whichspan("golden", "accept").stdout
    assert whichspan("golden", "--strict").status == 0
    assert whichspan("golden", "--strict", "--against", "v13").status == 1
    assert whichspan("golden", "--against", "v1").status == 2


@pytest.mark.parametrize(
    ("exact", "old", "new"), [("[days]", "return 30", "return 31"), ("true", "# Ret", "# The ret")]
)
def test_what_is_deterministic_can_be_matched_exactly(exact, old, new):
    app(REPORT)
    golden(f"{LOOSE}exact: {exact}", "accept")
    assert whichspan("golden").status == 0
    edit(old, new)
    assert "must match exactly" in failures(f"{LOOSE}exact: {exact}")
    whichspan("golden", "accept")
    assert whichspan("golden").status == 0


def test_a_failing_case_is_not_accepted():
    assert golden(CASE + "assert: {max_words: 1}", "accept").status == 1
    assert not Path("snapshots").exists()


def test_a_snapshot_reads_the_same_under_any_hash_key(monkeypatch):
    app("@whichspan.run\ndef greet():\n    return 'Write to jo@example.com'")
    golden("case: a\nexact: true", "accept")
    monkeypatch.delenv("WHICHSPAN_HASH_KEY")
    assert whichspan("golden").status == 0
    assert not Path(".whichspan").exists()


def test_names_cannot_leave_the_snapshot_folder(tmp_path_factory):
    golden("case: ../../../up\ninput: 1 USD", "accept")
    assert [str(file) for file in Path("snapshots").rglob("*.yaml")] == ["snapshots/answer/v1/up.yaml"]
    for version in ("../v2", "/v2", "..", "a/b", ""):
        assert whichspan("golden", "accept", "--version", version).status == 2
    outside = tmp_path_factory.mktemp("outside")
    Path("snapshots/answer/v3").symlink_to(outside)
    assert whichspan("golden", "accept", "--version", "v3").status == 2
    assert not list(outside.iterdir())


def test_a_snapshot_from_a_later_release_is_refused_and_left_alone():
    golden(CASE, "accept")
    file = Path("snapshots/answer/v1/dollars.yaml")
    edit("whichspan_snapshot: 1", "whichspan_snapshot: 2", file)
    before = file.read_text()
    for command in (["golden"], ["golden", "accept", "--version", "v1"]):
        assert "format 2" in whichspan(*command).stderr
    assert file.read_text() == before


def test_what_the_app_prints_or_answers_stays_text():
    app("@whichspan.run\ndef shout():\n    print('noise')\n    return 'one'")
    golden("case: a", "accept")
    edit("'one'", r"'\x1b[2Jtwo'")
    assert "\x1b" not in whichspan("golden").stdout
    assert whichspan("golden", "--json").json[0]["answers"] == ["\x1b[2Jtwo"]
