import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from whichspan.redaction.key import FILE_NAME, VARIABLE, HashKey


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    return tmp_path / "store"


def test_the_variable_is_used_and_nothing_is_written(store, monkeypatch):
    monkeypatch.setenv(VARIABLE, " a-long-enough-shared-key\n")
    assert HashKey.load(store).digest(b"x") == HashKey("a-long-enough-shared-key").digest(b"x")
    assert not store.exists()


def test_a_generated_key_is_private_lasting_and_never_a_constant(store):
    key = HashKey.load(store)
    assert stat.S_IMODE((store / FILE_NAME).stat().st_mode) == 0o600
    assert HashKey.load(store, create=False).fingerprint == key.fingerprint
    assert HashKey.load(store / "another").fingerprint != key.fingerprint


def test_the_files_text_works_as_the_variable(store, monkeypatch):
    key = HashKey.load(store)
    monkeypatch.setenv(VARIABLE, (store / FILE_NAME).read_text())
    assert HashKey.load(store).fingerprint == key.fingerprint


def test_a_key_file_saved_by_an_editor_is_the_same_key(store):
    key = HashKey.load(store)
    file = store / FILE_NAME
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().strip() + b" \r\n")
    assert HashKey.load(store).fingerprint == key.fingerprint


def test_starting_together_gives_one_key(store):
    with ThreadPoolExecutor(8) as pool:
        assert len({key.fingerprint for key in pool.map(HashKey.load, [store] * 32)}) == 1
    assert {file.name for file in store.iterdir()} == {FILE_NAME, ".gitignore"}


def test_reading_creates_nothing(store):
    assert HashKey.load(store, create=False) is None
    assert not store.exists()


def test_a_store_that_cannot_be_written_gives_a_random_key_and_a_warning(store, caplog):
    store.write_text("a file, not a folder")
    assert HashKey.load(store).fingerprint != HashKey.load(store).fingerprint
    assert caplog.text.count(f"set {VARIABLE}") == 1
