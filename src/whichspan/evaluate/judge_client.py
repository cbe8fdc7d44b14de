"""Asks an OpenAI-compatible endpoint one-word questions, and remembers the answers."""

import hashlib
import os
import re
import threading
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import urllib3

from whichspan.errors import InputError
from whichspan.export.over_http import pool_for
from whichspan.policy.evaluation import Judge
from whichspan.policy.units import check_url, parse_duration
from whichspan.store.folder import create_private, prepare_folder
from whichspan.values.snapshot import decode, encode

CACHE_FILE = "verdicts.txt"
GIVE_UP_AFTER = 20  # calls in a row with no answer at all

_PASSING = (408, 429, 500, 502, 503, 504)
_THINKING = re.compile(r"<think>.*?</think>", re.DOTALL)


class JudgeClient:
    """The cache holds a digest and a word for each question, and none of its text."""

    def __init__(self, settings: Judge, store_dir: Path) -> None:
        base_url = settings.base_url or os.environ.get("OPENAI_BASE_URL")
        if not base_url:
            raise InputError(f"the judge {settings.name} needs base_url, such as https://api.openai.com/v1")
        check_url("OPENAI_BASE_URL", base_url)
        self.unanswered: Counter[str] = Counter()  # by cause
        self._settings = settings
        self._url = f"{base_url.rstrip('/')}/chat/completions"
        self._host = urlsplit(base_url).hostname
        key = os.environ.get(settings.api_key_variable, "").strip()
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {key}"} if key else {}
        )
        self._pool = pool_for(self._url, maxsize=settings.concurrency)
        self._options: dict[str, Any] = {"temperature": 0}
        self._failed_in_a_row = 0
        self._lock = threading.Lock()
        prepare_folder(store_dir)
        create_private(store_dir / CACHE_FILE)
        self._cache_file = (store_dir / CACHE_FILE).open(
            "a+", encoding="ascii", errors="replace", buffering=1
        )
        self._cache_file.seek(0)
        self._cache = {line[:64]: line[65:].strip() for line in self._cache_file}

    def close(self) -> None:
        self._cache_file.close()
        self._pool.clear()

    def choose(self, messages: list[dict[str, str]], choices: tuple[str, ...]) -> str | None:
        """One of ``choices``, or None if the reply is anything else. Only real answers are remembered."""
        request = {"model": self._settings.model, "messages": messages}
        digest = hashlib.sha256(encode([self._url, request])).hexdigest()
        if self._cache.get(digest) in choices:
            return self._cache[digest]
        reply = self._send(request)
        answer = None if reply is None else read_choice(reply, choices)
        with self._lock:
            if answer:
                self._cache[digest] = answer
                self._cache_file.write(f"{digest} {answer}\n")
            elif reply is not None:
                self.unanswered["an unreadable reply"] += 1
        return answer

    def _send(self, request: dict[str, Any]) -> str | None:
        options = self._options
        retries = urllib3.Retry(
            4,
            read=1,
            allowed_methods=None,
            status_forcelist=_PASSING,
            backoff_factor=0.25,
            raise_on_status=False,
        )
        try:
            response = self._pool.request(
                "POST",
                self._url,
                body=encode(request | options),
                headers=self._headers,
                retries=retries,
                redirect=False,
                timeout=parse_duration(self._settings.timeout),
            )
        except urllib3.exceptions.HTTPError as error:
            was_slow = isinstance(getattr(error, "reason", error), urllib3.exceptions.ReadTimeoutError)
            return self._failed("no answer in time" if was_slow else "no connection")
        if response.status == 400 and options and b"temperature" in response.data:
            self._options = {}
            return self._send(request)
        if response.status in (401, 403, 404):
            advice = (
                "check base_url and model"
                if response.status == 404
                else f"check {self._settings.api_key_variable}"
            )
            raise InputError(f"the judge at {self._host} answered {response.status}; {advice}")
        if response.status != 200:
            return self._failed(f"HTTP {response.status}")
        self._failed_in_a_row = 0
        try:
            return str(decode(response.data)["choices"][0]["message"]["content"])
        except (ValueError, LookupError, TypeError):
            return ""

    def _failed(self, cause: str) -> str | None:
        with self._lock:
            self.unanswered[cause] += 1
            self._failed_in_a_row += 1
        if self._failed_in_a_row >= GIVE_UP_AFTER:
            raise InputError(f"the judge at {self._host} keeps failing ({cause}); run this again to resume")
        return None


def read_choice(reply: str, choices: tuple[str, ...]) -> str | None:
    """The reply must open with the word alone: "No idea" and "yes/no" are not verdicts."""
    text = _THINKING.sub("", reply).strip().lower()
    match = re.match(
        rf"""\W*(?:(?:answer|verdict)\W+)?({"|".join(choices)})[*_"'`]*(?:$|[.,:;!}}\n]| [-—(])""", text
    )
    return match[1] if match else None
