"""Jaeger's query API, in its older form and as version 3."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from string import Template
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.policy.schema import Jaeger
from whichspan.runs.files import MAX_DOCUMENT_BYTES, parse_documents
from whichspan.runs.formats import jaeger_json, otlp_json
from whichspan.runs.span import Span

_TIMEOUT = urllib3.Timeout(connect=5, read=120)
# What follows the base path in an address copied from the browser.
_PAGE = re.compile(r"/(search|trace/[0-9a-fA-F]+|api/(v3/)?(traces|services)(/\w+)?)?/?$")


class Refused(InputError):
    """Jaeger answered a request with an error."""


def base_url(url: str) -> str:
    """Jaeger's address, without a login or a page."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{_PAGE.sub('', parts.path)}"


class JaegerApi:
    def __init__(self, url: str, policy: Policy) -> None:
        try:
            self.url = base_url(url)
            urllib3.util.parse_url(self.url)
        except ValueError:
            raise InputError("that is not a valid URL; write one like http://localhost:16686") from None
        ca = policy.folder / os.path.expanduser(policy.jaeger.ca) if policy.jaeger.ca else None
        if ca and not ca.is_file():
            raise InputError(f"{ca}: no such file (named by ca under [jaeger])")
        self._pool = urllib3.PoolManager(
            headers=_headers(url, policy.jaeger), ca_certs=ca and str(ca), timeout=_TIMEOUT, retries=False
        )

    def services(self) -> list[str]:
        return self._greeting[1]

    def search(self, service: str, first_us: int, last_us: int, limit: int) -> list[Span]:
        """Whole traces, ``limit`` at most, in which the service started a span in this time."""
        if not self._greeting[0]:
            return self._spans("/api/traces", service=service, start=first_us, end=last_us, limit=limit)
        query = {
            "service_name": service,
            "start_time_min": _timestamp(first_us),
            "start_time_max": _timestamp(last_us),
            "num_traces": limit,
            "search_depth": limit,  # its later name
        }
        return self._spans("/api/v3/traces", **{f"query.{key}": value for key, value in query.items()})

    def trace(self, trace_id: str) -> list[Span]:
        return self._spans(f"/api/{'v3/' if self._greeting[0] else ''}traces/{trace_id}")

    @cached_property
    def _greeting(self) -> tuple[bool, list[str]]:
        """Whether only version 3 is there, and the services."""
        for path, key in (("/api/services", "data"), ("/api/v3/services", "services")):
            for answer in self._get(path) or ():
                if answer == {} or (isinstance(answer, dict) and isinstance(answer.get(key, 0), list | None)):
                    return key == "services", sorted(map(str, answer.get(key) or ()))
        raise InputError(
            f"{self.url} does not answer as Jaeger does; give the address of its UI (usually port 16686) "
            "with any base path, and if it shows a login page, set headers under [jaeger] in whichspan.toml"
        )

    def _spans(self, path: str, **query: Any) -> list[Span]:
        answers = self._get(path, **query)
        try:
            if answers is None:
                raise ValueError("it is not JSON")
            return [span for answer in answers for span in _read(answer)]
        except ValueError as error:
            raise InputError(f"Jaeger at {self.url} gave an answer that cannot be read: {error}") from None

    def _get(self, path: str, **query: Any) -> list[Any] | None:
        """The documents of an answer; None if it is not JSON. Nothing found is a 404, so that gives none."""
        try:
            response = self._pool.request(
                "GET", self.url + path, fields=query, preload_content=False, redirect=False
            )
            body = response.read(MAX_DOCUMENT_BYTES + 1)
        except urllib3.exceptions.HTTPError as error:
            raise InputError(f"cannot reach Jaeger at {self.url}: {_reason(error)}") from None
        if len(body) > MAX_DOCUMENT_BYTES:
            response.close()
            raise TooLarge(
                f"Jaeger at {self.url} sent more than {MAX_DOCUMENT_BYTES / 1e6:g} MB in one answer"
            )
        if response.status == 404:
            return []
        text = body.decode(errors="replace")
        if response.status != 200:
            raise self._refusal(response.status, response.headers.get("location", ""), text)
        try:
            return list(parse_documents(text))
        except (ValueError, RecursionError):
            return None

    def _refusal(self, status: int, location: str, text: str) -> InputError:
        login = "put USER:PASSWORD@ in the URL, or set url and headers under [jaeger] in whichspan.toml"
        if status in (401, 403):
            return InputError(f"Jaeger at {self.url} wants a valid login (HTTP {status}); {login}")
        if 300 <= status < 400:
            # Following it could hand the login to another host.
            target = location.partition("?")[0]
            return InputError(
                f"{self.url} redirects to {target}; use that address, or if it is a login page, {login}"
            )
        detail = "" if text.lstrip().startswith("<") else f": {' '.join(text.split())[:200]}"
        return Refused(f"Jaeger at {self.url} answered HTTP {status}{detail}")


class TooLarge(InputError):
    """An answer was larger than one JSON document may be."""


def _read(answer: Any) -> Iterable[Span]:
    if not isinstance(answer, dict):
        raise ValueError("it is not an object")
    if problem := answer.get("errors") or answer.get("error"):
        raise ValueError(str(problem)[:200])
    return jaeger_json.read(answer) if "data" in answer else otlp_json.read(answer.get("result", answer))


def _headers(url: str, settings: Jaeger) -> dict[str, str]:
    """The policy's login goes only to the Jaeger that it names; by default, to any on this machine."""
    given, named = urlsplit(url), urlsplit(settings.url)
    same = urlsplit(base_url(url))[:2] == urlsplit(base_url(settings.url))[:2]
    same |= settings.url == Jaeger().url and given.hostname in ("localhost", "127.0.0.1", "::1")
    headers = {"accept": "application/json", "accept-encoding": "gzip"}
    for name, value in settings.headers.items() if same else ():
        try:
            headers[name.lower()] = Template(value).safe_substitute(_Environment()).strip()
        except LookupError as error:
            raise InputError(
                f"the header {name} under [jaeger] needs the variable {error}, which is not set"
            ) from None
        if not re.fullmatch(r"[\w-]+: [ -~]*", f"{name}: {headers[name.lower()]}", re.ASCII):
            raise InputError(f"the header {name!r} under [jaeger] may hold only printable ASCII")
    login = given if given.username or not same else named
    if login.username:
        pair = f"{unquote(login.username)}:{unquote(login.password or '')}"
        headers |= urllib3.make_headers(basic_auth=pair.encode().decode("latin-1"))
    return headers


class _Environment(dict[str, str]):
    def __missing__(self, name: str) -> str:
        if name not in os.environ:
            raise LookupError(name)
        return os.environ[name]


def _timestamp(microseconds: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _reason(error: Exception) -> str:
    if isinstance(error, urllib3.exceptions.SSLError):
        return f"{error}; for a private certificate authority, set ca under [jaeger] in whichspan.toml"
    if isinstance(error, urllib3.exceptions.ReadTimeoutError):
        return "it did not answer in time; narrow the search with --since and --service"
    cause = getattr(error.__cause__, "strerror", None) or "no HTTP answer"
    return f"{cause}; check that it is running, and that this is the address of its UI"
