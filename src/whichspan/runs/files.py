"""Trace files and folders of them. The format is told from the content."""

import contextlib
import gzip
import itertools
import json
import re
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from whichspan.errors import InputError
from whichspan.runs.formats import echo, jaeger_json, otlp_json, tau2, transcripts
from whichspan.runs.model import runs_from
from whichspan.runs.source import MemorySource, Progress, no_progress
from whichspan.runs.span import Span
from whichspan.values.snapshot import decode

MAX_DOCUMENT_BYTES = 250_000_000  # one JSON document, or one line
MAX_TOTAL_BYTES = 2_000_000_000  # everything that one command reads, after decompression

FORMATS = "OTLP JSON, Jaeger JSON, a Tempo export, echo lines or chat transcripts"

_LEAST_LINE_COST = 100  # so that the limit also bounds the time that a file of empty lines can take
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log", ".txt", ".gz")
# Keys around the traces in Jaeger's version 3 answer and in Tempo's API.
_ENVELOPES = ("result", "trace")
_opens_document = re.compile(r'\s*(\[\s*)*(\{\s*("|$)|$)').match
_skip_space = re.compile(r"\s*").match
_lenient = json.JSONDecoder(parse_constant=str)


class _NoTraces(InputError):
    pass


def read_files(path: Path, progress: Progress = no_progress) -> MemorySource:
    """``path`` is a file, a folder, or ``-`` for standard input."""
    reader = _Reader(progress)
    if path.is_dir():
        files = [file for file in sorted(path.rglob("*")) if _may_hold_traces(file, path)]
        skipped = []
        for file in files:
            try:
                reader.read(file)
            except _NoTraces:
                skipped.append(str(file.relative_to(path)))
        if len(skipped) == len(files):
            raise InputError(f"{path}: no trace files in this folder; expected {FORMATS}")
        if skipped:
            more = f" and {len(skipped) - 3} more" if len(skipped) > 3 else ""
            reader.notes.append(f"No traces in {', '.join(skipped[:3])}{more}.")
    else:
        reader.read(path)
    source = MemorySource(runs_from(reader.spans), "standard input" if str(path) == "-" else str(path))
    source.notes.extend(reader.notes)
    if roles := ", ".join(map(repr, sorted(reader.transcripts.unknown_roles)[:5])):
        source.notes.append(f"Messages with the role {roles} were not taken for answers or tool results.")
    return source


def parse_documents(text: str) -> Iterator[Any]:
    """JSON documents that follow one another, as ``jq`` prints them and as Jaeger streams them."""
    position = 0
    while (position := _skip_space(text, position).end()) < len(text):  # type: ignore[union-attr]
        document, end = _lenient.raw_decode(text, position)
        if re.search(r"\\u[dD]", text[position:end]):  # half of a surrogate pair cannot be written again
            document = json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
        yield document
        position = end


def _may_hold_traces(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return not hidden and any(suffix.lower() in _SUFFIXES for suffix in file.suffixes) and file.is_file()


class _Reader:
    def __init__(self, progress: Progress) -> None:
        self.spans: list[Span] = []
        self.notes: list[str] = []
        self._progress = progress
        self.transcripts = transcripts.Transcripts()
        self._room = MAX_TOTAL_BYTES
        self._formats: set[str] = set()  # met in the present file

    def read(self, path: Path) -> None:
        self._formats.clear()
        try:
            with self._open(path) as stream:
                self._read_lines(path, self._lines(path, stream))
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path}: is not a whole gzip file: {error}") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None

    @contextlib.contextmanager
    def _open(self, path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
        if str(path) == "-":
            self.transcripts.start_at(time.time_ns())
            yield sys.stdin.buffer
            return
        status = path.stat()
        if status.st_size > self._room:
            raise self._too_much(path)
        self.transcripts.start_at(status.st_mtime_ns)
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield stream

    def _too_much(self, path: Path) -> InputError:
        return InputError(
            f"{path}: one command reads {MAX_TOTAL_BYTES / 1e9:g} GB at most; name fewer or smaller files"
        )

    def _lines(self, path: Path, stream: IO[bytes] | gzip.GzipFile) -> Iterator[tuple[int, str]]:
        doing = f"Reading lines of {path.name}"
        for number, line in enumerate(iter(lambda: stream.readline(MAX_DOCUMENT_BYTES + 1), b""), 1):
            self._room -= max(len(line), _LEAST_LINE_COST)
            if len(line) > MAX_DOCUMENT_BYTES:
                raise _too_long(f"{path}, line {number}")
            if self._room < 0:
                raise self._too_much(path)
            if number % 256 == 0:
                self._progress(doing, number, None)
            try:
                yield number, line.decode().removeprefix("\ufeff")
            except UnicodeDecodeError:
                raise InputError(
                    f"{path}, line {number}: is not UTF-8 text; save the file as UTF-8"
                ) from None

    def _read_lines(self, path: Path, lines: Iterator[tuple[int, str]]) -> None:
        """Among echo lines any other line is the app's own log. Elsewhere it is an error."""
        stray: InputError | None = None
        torn: list[int] = []
        for number, line in lines:
            if line.isspace() or not line or (stray and "{" not in line):
                continue
            place = f"{path}, line {number}"
            marked = None if _opens_document(line) else echo.START.search(line)
            try:
                known = self._take(_parse_line(line[marked.start() :] if marked else line), place)
            except (json.JSONDecodeError, RecursionError) as error:
                if not (self._formats or stray) and _opens_document(line) and _is_unfinished(error):
                    return self._read_document(
                        path, number, itertools.chain([line], (text for _, text in lines))
                    )
                torn += [number] if echo.START.search(line) else []
                stray = stray or (
                    _invalid(path, number, error) if self._formats or _opens_document(line) else None
                )
                known = False
            if not known:
                stray = stray or _NoTraces(f"{place}: is not {FORMATS}")
            if stray and self._formats and "echo" not in self._formats:
                raise InputError(str(stray))
        if not self._formats:
            raise stray or _NoTraces(f"{path}: is empty")
        if torn:
            self.notes.append(
                f"{path}: skipped {len(torn)} broken echo line(s), the first on line {torn[0]}."
            )
        return None

    def _read_document(self, path: Path, first_line: int, lines: Iterable[str]) -> None:
        kept, size = [], 0
        for line in lines:
            size += len(line)
            if size > MAX_DOCUMENT_BYTES:
                raise _too_long(str(path))
            kept.append(line)
        try:
            for number, document in enumerate(parse_documents("".join(kept)), 1):
                place = f"{path}, document {number}" if number > 1 else str(path)
                if not self._take(document, place):
                    raise (InputError if self._formats else _NoTraces)(f"{place}: is not {FORMATS}")
        except (json.JSONDecodeError, RecursionError) as error:
            raise _invalid(path, first_line, error) from None

    def _take(self, document: Any, place: str) -> bool:
        """Add a document's spans, and say whether it was in a known format."""
        if isinstance(document, list):
            known = [self._take(item, f"{place}, item {number}") for number, item in enumerate(document, 1)]
            if any(known) and not all(known) and "echo" not in self._formats:
                raise InputError(f"{place}, item {known.index(False) + 1}: is not {FORMATS}")
            return any(known)
        if not isinstance(document, dict):
            return False
        if tau2.recognises(document):
            return self._take(list(tau2.transcripts(document)), place)
        for name, recognises, read in (
            ("OTLP", otlp_json.recognises, otlp_json.read),
            ("echo", echo.recognises, echo.read),
            ("Jaeger", jaeger_json.recognises, jaeger_json.read),
            ("transcript", transcripts.recognises, self.transcripts.read),
        ):
            if recognises(document):
                try:
                    self.spans.extend(read(document))
                except ValueError as error:
                    raise InputError(f"{place}: is not valid {name} JSON: {error}") from None
                self._formats.add(name)
                return True
        return any(self._take(document[key], place) for key in _ENVELOPES if key in document)


def _parse_line(line: str) -> Any:
    try:
        return decode(line)
    except ValueError:  # the slower parser takes NaN, and says where a fault is
        documents = list(parse_documents(line))
        return documents[0] if len(documents) == 1 else documents


def _is_unfinished(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and error.pos >= len(error.doc.rstrip())


def _invalid(path: Path, first_line: int, error: Exception) -> InputError:
    if not isinstance(error, json.JSONDecodeError):
        return InputError(f"{path}, line {first_line}: is nested too deeply")
    if _is_unfinished(error):
        last_line = first_line + error.doc.rstrip().count("\n")
        return InputError(f"{path}, line {last_line}: the JSON stops short; was the file cut off?")
    place = f"{path}, line {first_line + error.lineno - 1}, column {error.colno}"
    return InputError(
        f"{place}: is not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
    )


def _too_long(place: str) -> InputError:
    limit = f"{MAX_DOCUMENT_BYTES / 1e6:g} MB"
    return InputError(f"{place}: a JSON document may be {limit} at most; split it into JSON Lines")
