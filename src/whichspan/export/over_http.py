"""OTLP over HTTP."""

import encodings.idna  # noqa: F401 - the socket would import it later, when a fork could split the import
import ipaddress
import os
import ssl
import zlib
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader

from whichspan.export.endpoint import Endpoint
from whichspan.export.transport import Answer, Verdict

_VERDICTS = {
    **dict.fromkeys((429, 502, 503, 504), Verdict.LATER),
    400: Verdict.MALFORMED,
    413: Verdict.TOO_LARGE,
}
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_MAX_ANSWER_BYTES = 65_536


class HttpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._headers = {"content-type": "application/x-protobuf", "user-agent": "whichspan"}
        if endpoint.compression in _WINDOW_BITS:
            self._headers["content-encoding"] = endpoint.compression
        self._headers.update(endpoint.headers)
        identity = {"cert_file": endpoint.client_certificate, "key_file": endpoint.client_key}
        self._pool = pool_for(endpoint.url, ca=endpoint.certificate, **identity)

    def send(self, data: bytes) -> Answer:
        if bits := _WINDOW_BITS.get(self._endpoint.compression):
            data = zlib.compress(data, 1, bits)
        try:
            response = self._pool.urlopen(
                "POST",
                self._endpoint.url,
                body=data,
                headers=self._headers,
                timeout=urllib3.Timeout(total=self._endpoint.timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )
        except (HTTPError, OSError) as error:
            return Answer(Verdict.LATER, _describe(error))
        body = b""
        with suppress(HTTPError, OSError):  # the status has said it all
            body = response.read(_MAX_ANSWER_BYTES)
        response.close()  # a connection that was read to the end has gone back to the pool
        if 200 <= response.status < 300:
            return Answer(Verdict.ACCEPTED, body=body)
        wait = None
        with suppress(InvalidHeader):
            wait = urllib3.Retry().get_retry_after(response)
        return Answer(_VERDICTS.get(response.status, Verdict.REFUSED), f"HTTP {response.status}", wait or 0)

    def close(self) -> None:
        self._pool.clear()


def _describe(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError) and cause.strerror:
            return str(cause.strerror)
        cause = cause.__cause__ or cause.__context__
    return type(error).__name__


def pool_for(url: str, *, ca: str | None = None, **options: Any) -> urllib3.PoolManager:
    """Connections to ``url``, by way of the proxy and the authorities that the environment names."""
    if urlsplit(url).scheme == "https":
        options.setdefault("ssl_context", _trusting(ca))
    proxy = proxy_for(url)
    if not proxy:
        return urllib3.PoolManager(**options)
    if proxy.lower().startswith("socks"):
        from urllib3.contrib.socks import SOCKSProxyManager

        return SOCKSProxyManager(proxy, **options)
    parts = urlsplit(proxy)
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    return urllib3.ProxyManager(proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=login), **options)


def _trusting(ca: str | None) -> ssl.SSLContext:
    context = urllib3.util.create_urllib3_context()
    if ca := ca or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        context.load_verify_locations(*((None, ca) if os.path.isdir(ca) else (ca, None)))
        return context
    context.load_default_certs()
    with suppress(ImportError):  # what the official exporter trusts; some systems have no list of their own
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def proxy_for(url: str) -> str | None:
    """The proxy that the environment asks for. ``NO_PROXY`` may also name networks, such as 10.0.0.0/8."""
    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc) or proxy_bypass(parts.hostname or ""):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(parts.hostname or "") in ipaddress.ip_network(
                entry.strip(), strict=False
            ):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"
