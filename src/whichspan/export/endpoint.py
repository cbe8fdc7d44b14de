"""An OTLP endpoint, and the standard ``OTEL_EXPORTER_OTLP_*`` variables that describe one."""

import base64
import logging
import os
import re
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from opentelemetry.util.re import parse_env_headers

from whichspan.errors import PolicyError
from whichspan.guard import warn_once

HTTP, GRPC = "http/protobuf", "grpc"
TRACES_PATH = "/v1/traces"
PROTOCOL_BY_PORT = {4317: GRPC, 4318: HTTP}

_DEFAULT_TIMEOUT = 10.0
_MAX_TIMEOUT = 3600.0


class Endpoint(NamedTuple):
    url: str  # for HTTP the whole URL, without a user; for gRPC the channel's target
    protocol: str
    label: str  # holds no credential: what is printed, and what waiting batches are filed under
    secure: bool
    headers: tuple[tuple[str, str], ...] = ()
    timeout: float = _DEFAULT_TIMEOUT
    compression: str = "none"
    certificate: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None

    def __repr__(self) -> str:
        return f"Endpoint({self.label})"


def setting(name: str) -> tuple[str, str]:
    """The variable in force for traces, and its value; empty if neither is set."""
    for variable in (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"):
        if value := os.environ.get(variable, "").strip():
            return variable, value
    return "", ""


def protocol_from_environment() -> str | None:
    variable, value = setting("PROTOCOL")
    if value.lower() == "http/json":
        warn_once(f"{variable}=http/json is not supported; sending {HTTP} to the same endpoint")
        return HTTP
    if value.lower() not in ("", HTTP, GRPC):
        raise PolicyError(f"{variable}: unknown protocol {value!r}; use {HTTP} or {GRPC}")
    return value.lower() or None


def split(url: str, source: str) -> SplitResult:
    """Also takes a bare ``host:port``. Errors quote nothing, since a URL can hold a password."""
    try:
        parts = urlsplit(url if "://" in url or url.startswith(("unix:", "dns:")) else f"//{url}")
        parts.port  # noqa: B018 - reading it checks it
    except ValueError:
        raise PolicyError(f"{source}: has a bad host or port; write it like http://localhost:4318") from None
    return parts


def build(url: str, source: str, protocol: str, *, path: str, from_environment: bool) -> Endpoint:
    """``path`` is added for HTTP. Headers and the rest are read only if ``from_environment``."""
    parts = split(url, source)
    place = parts.netloc.rpartition("@")[2]
    is_web = parts.scheme in ("http", "https")
    if (is_web and not parts.hostname) or re.search(r"\s", url) or (protocol == HTTP and not is_web):
        raise PolicyError(f"{source}: should start with http:// or https:// and name a host, with no spaces")
    if protocol == HTTP:
        bare = f"{parts.scheme}://{place}{parts.path.removesuffix('/') + path if path else parts.path}"
        endpoint = Endpoint(f"{bare}?{parts.query}".removesuffix("?"), HTTP, bare, parts.scheme == "https")
    else:
        if not find_spec("grpc"):
            raise PolicyError(
                f"{source}: gRPC needs an extra: pip install 'whichspan[grpc]'; "
                f"or use the protocol {HTTP}, usually on port 4318"
            )
        insecure = setting("INSECURE")[1].lower() if from_environment else ""
        secure = parts.scheme == "https" or (insecure != "true" if insecure else parts.scheme != "http")
        target = place or url
        endpoint = Endpoint(target, GRPC, f"grpc{'s' * secure}://{target}", secure)
    headers = _headers() if from_environment else {}
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    endpoint = endpoint._replace(headers=tuple(headers.items()))
    if not from_environment:
        return endpoint
    return endpoint._replace(
        timeout=_timeout(),
        compression=_compression(),
        certificate=_file("CERTIFICATE") if endpoint.secure else None,
        client_certificate=_file("CLIENT_CERTIFICATE") if endpoint.secure else None,
        client_key=_file("CLIENT_KEY") if endpoint.secure else None,
    )


def _headers() -> dict[str, str]:
    variable, value = setting("HEADERS")
    # The parser reports a bad header by logging it, secret and all.
    complaints: list[logging.LogRecord] = []
    logger = logging.getLogger(parse_env_headers.__module__)
    logger.addFilter(complaints.append)  # type: ignore[arg-type]
    try:
        headers = dict(parse_env_headers(value, liberal=True))
    finally:
        logger.removeFilter(complaints.append)  # type: ignore[arg-type]
    if complaints or not all(
        text.isascii() and text.isprintable() for pair in headers.items() for text in pair
    ):
        raise PolicyError(
            f"{variable}: should read name=value,name=value, in printable ASCII and without quotes; "
            "write a comma in a value as %2C"
        )
    return headers


def _timeout() -> float:
    variable, value = setting("TIMEOUT")
    try:
        seconds = float(
            value or _DEFAULT_TIMEOUT
        )  # Python's exporters read seconds, unlike the specification
    except ValueError:
        seconds = 0
    if not seconds > 0:
        raise PolicyError(f"{variable}: {value!r} is not a positive number of seconds")
    return min(seconds, _MAX_TIMEOUT)


def _compression() -> str:
    variable, value = setting("COMPRESSION")
    if value.lower() not in ("", "none", "gzip", "deflate"):
        raise PolicyError(f"{variable}: unknown compression {value!r}; use gzip, deflate or none")
    return value.lower() or "none"


def _file(name: str) -> str | None:
    variable, value = setting(name)
    if value and not os.access(value, os.R_OK):
        raise PolicyError(f"{variable}: should be the path of a PEM file, and none can be read there")
    return os.path.abspath(value) if value else None
