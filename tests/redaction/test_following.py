import json
import logging
import os
import threading
import urllib.parse

import pytest

from tests.support.redaction import Run, redactor, wrappings
from whichspan import guard
from whichspan.redaction import memory
from whichspan.values import markers

PATH = "[redacted:path]"


def after_hiding(value):
    run = Run(paths={"lookup": ("result",)})
    assert run(value, "lookup") == PATH
    return run


@pytest.mark.parametrize(
    "secret", ["swordfish", "x7k2", 'p@ss "w\\ord/9', "пароль-секрет", "密码很安全", "nested9", "#$!&!?"]
)
def test_a_secret_is_followed_into_any_later_text(secret):
    run = Run()
    run({"password": secret})
    expected = wrappings({"note": "denied:\n[redacted:password]!"})
    for wrapped, hidden in list(zip(wrappings({"note": f"denied:\n{secret}!"}), expected, strict=True))[:8]:
        assert run(wrapped) == hidden
    assert run.inner.text(f"GET /?q={urllib.parse.quote_plus(secret)}") == "GET /?q=[redacted:password]"


def test_a_secret_is_followed_within_its_own_value_in_either_order():
    note = "x" * 300 + " said hunter2x"
    value = {"before": "hunter2x", "json": json.dumps({"note": note}), "password": "hunter2x", "after": note}
    assert "hunter2x" not in json.dumps(Run()(value))


def test_a_long_secret_is_followed_inside_a_longer_word():
    run = Run()
    run({"Authorization": "Bearer Zq7vLm2xKp"})
    assert run("cacheZq7vLm2xKpv2") == "cache[redacted:credentials]v2"


def test_another_run_knows_nothing():
    Run()({"password": "hunter2x"})
    assert Run()("hunter2x") == "hunter2x"


def test_a_number_is_followed_in_any_spelling():
    run = after_hiding(0.0109)
    assert run({"amount": 5000, "rate": 0.0109, "back": -0.0109}) == {
        "amount": 5000,
        "rate": PATH,
        "back": PATH,
    }
    for spelling in ("0.0109", "0.01090", "1.09e-2", "1.09E-02", ".0109"):
        assert run(f"at {spelling}. Or ({spelling})") == f"at {PATH}. Or ({PATH})"
    assert run("[5000,0.0109] of them") == f"[5000,{PATH}] of them"
    assert run([10.0109, "10.0109 0.01091 1.0.0109 109"]) == [10.0109, "10.0109 0.01091 1.0.0109 109"]


def test_a_large_number_is_followed_with_its_separators():
    run = after_hiding({"salary": 84250, "balance": 1234.56})
    assert run("$84,250.00 and $1,234.56") == f"${PATH} and ${PATH}"
    assert run([84250.0, 84250, "84250"]) == [PATH] * 3
    assert run([184250, 84250.5, 0.84250, "A84250"]) == [184250, 84250.5, 0.84250, "A84250"]


@pytest.mark.parametrize(
    "value", [1, 42, 100, 2024, 5000, 0.5, 0.25, True, "ok", "EUR", "pending", "not found"]
)
def test_a_short_or_common_value_is_not_followed(value):
    later = [value, f"It was {value} again"]
    assert after_hiding(value)(later) == later


def test_a_part_of_a_long_hidden_text_is_followed():
    notes = " ".join(f"Visit {number} showed a reading of {number * 37}." for number in range(40))
    run = after_hiding(notes)
    assert run(f"Notes: {notes} End.") == f"Notes: {PATH} End."
    assert "Visit 20 showed" not in run(notes[300:1100])


def test_a_hidden_sentence_is_followed_whole_though_it_holds_an_email():
    note = "tell ada@example.org about the biopsy"
    assert after_hiding(note)(f"I will {note}.") == f"I will {PATH}."


def test_a_name_is_followed_as_a_name_only():
    run = Run()
    ada, baker = run({"first_name": "Ada", "last_name": "Baker"}).values()
    assert run("Dear Ada, Ms BAKER's seat; ada baker") == f"Dear {ada}, Ms {baker}'s seat; {ada} {baker}"
    assert run("Adapt the baker, ada_baker_1") == "Adapt the baker, ada_baker_1"


def test_a_name_that_is_a_common_word_is_followed_only_beside_the_other():
    run = Run()
    may, li = run({"first_name": "May", "last_name": "Li"}).values()
    assert run("May Li flies on May 20 with a Lighter") == f"{may} {li} flies on May 20 with a Lighter"


@pytest.mark.parametrize("name", ["José", "Øyvind", "Анна", "李明", "O'Hara", "Al-Amin"])
def test_a_name_in_any_script_is_followed(name):
    run = Run()
    pseudonym = run({"last_name": name})["last_name"]
    for wrapped in wrappings({"note": f"\u201c{name}\u201d and\n{name}"})[:8]:
        assert json.dumps(run(wrapped)).count(pseudonym) == 2


def test_a_birth_date_is_followed_in_any_spelling():
    run = Run()
    pseudonym = run({"dob": "1990-04-05"})["dob"]
    for date in ("1990-04-05", "April 5, 1990", "5th of April 1990", "04/05/1990", "5.4.1990", "05-Apr-1990"):
        assert run(f"on {date}, not 1990-04-06") == f"on {pseudonym}, not 1990-04-06"


def test_a_city_is_followed_only_as_part_of_the_address():
    run = Run()
    street, city = run({"street": "12 Larch Way", "city": "Leeds"}).values()
    assert run("Fly to Leeds, then 12 larch way, Leeds") == f"Fly to Leeds, then {street}, {city}"


def test_all_redactors_of_a_trace_share_what_they_learn():
    shared = redactor()
    first, second = shared.for_run(7), shared.for_run(7)
    before = second.version
    first.json(b'{"password":"hunter2x"}')
    assert second.version > before
    assert second.text("hunter2x") == shared.for_run(7).text("hunter2x") == "[redacted:password]"


def test_the_version_stays_when_nothing_new_is_learned():
    run = Run()
    value = {"password": "hunter2x", "token": "hunter2x", "dob": "1990-04-05", "last_name": "Li"}
    run(value)
    before = run.inner.version
    run(value)
    assert run.inner.version == before


def test_past_the_limit_recent_values_and_old_secrets_are_still_followed(monkeypatch, caplog):
    monkeypatch.setattr(memory, "MAX_VALUES", 200)
    monkeypatch.setattr(guard, "_said", set())
    run = Run()
    run({"password": "hunter2x"})
    with caplog.at_level(logging.WARNING):
        for number in range(1000):
            run({"street": f"{number} Larch Way"})
            assert markers.PSEUDONYM.fullmatch(run(f"{number} Larch Way"))
    assert run("hunter2x") == "[redacted:password]"
    assert len(run.redactor.recent[Run._count].index) <= 200
    assert "no longer followed" in caplog.text


def test_a_run_in_progress_outlives_the_table_of_recent_traces():
    shared = redactor()
    slow = shared.for_run(1)
    slow.json(b'{"password":"hunter2x"}')
    for trace_id in range(2, 3 * memory.MAX_TRACES):
        shared.for_run(trace_id).json(b'{"password":"other123"}')
    assert len(shared.recent) == memory.MAX_TRACES
    assert slow.text("hunter2x") == "[redacted:password]"


def test_threads_of_one_run_lose_nothing():
    run, leaks = Run(), []

    def work(thread):
        for number in range(200):
            secret = f"s{thread}x{number}secret"
            run({"token": secret})
            leaks.extend({run(f"a {secret}")} - {"a [redacted:token]"})

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert leaks == []


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_learns_can_learn():
    run, held, done = Run(), threading.Event(), threading.Event()

    def hold():
        with memory._lock:
            held.set()
            done.wait(60)

    threading.Thread(target=hold).start()
    held.wait(60)
    if (child := os.fork()) == 0:
        run({"token": "hunter2x"})
        os._exit(run("hunter2x") != "[redacted:token]")
    done.set()
    assert os.waitpid(child, 0)[1] == 0
