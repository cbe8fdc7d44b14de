"""Given the same variables, we put on the wire what the official exporters do."""

import datetime
import ipaddress
import ssl

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OfficialGrpc
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OfficialHttp
from opentelemetry.instrumentation.utils import is_http_instrumentation_enabled, is_instrumentation_enabled

from tests.support.otlp import GrpcSink, HttpSink
from whichspan.export.courier import probe
from whichspan.export.destinations import endpoint_at
from whichspan.export.over_http import HttpTransport, proxy_for


@pytest.fixture
def otel(monkeypatch):
    def otel(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))

    return otel


@pytest.fixture
def both_send(open_outbox, ended):
    def both_send(sink):
        official = (OfficialGrpc if sink.protocol == "grpc" else OfficialHttp)()
        official.export([ended()])
        official.shutdown()
        outbox = open_outbox()
        outbox.put(ended())
        assert outbox.flush(30)
        theirs, ours = sink.accepted
        seen = [
            (
                request.path,
                {k: v for k, v in request.headers.items() if k.startswith(("x-", "auth", "content-e"))},
            )
            for request in (theirs, ours)
        ]
        assert seen[0] == seen[1]
        return ours

    return both_send


@pytest.mark.parametrize(
    "variables",
    [
        {"ENDPOINT": "{url}"},
        {"ENDPOINT": "{url}/otlp/", "HEADERS": "X-Team=a%20b, authorization=Bearer abc=="},
        {"ENDPOINT": "http://127.0.0.1:1", "TRACES_ENDPOINT": "{url}/exact?x=1"},
        {"ENDPOINT": "{url}", "HEADERS": "x-a=1,x-b=2", "TRACES_HEADERS": "x-a=3"},
        {"ENDPOINT": "{url}", "COMPRESSION": "none", "TRACES_COMPRESSION": " GZIP "},
    ],
)
def test_variables_mean_what_they_mean_to_the_official_exporters(sink, otel, both_send, variables):
    otel(PROTOCOL=sink.protocol, **{name: value.format(url=sink.url) for name, value in variables.items()})
    both_send(sink)


def test_a_login_in_the_url_becomes_basic_authentication(http, otel, both_send):
    otel(ENDPOINT=http.url.replace("//", "//me:p%40ss@"), COMPRESSION="deflate")
    assert both_send(http).headers["authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    "variables",
    [
        {"ENDPOINT": "a:1"},
        {"ENDPOINT": "a:1", "INSECURE": "TRUE", "TIMEOUT": "2.5"},
        {"ENDPOINT": "http://a:1", "TIMEOUT": "2", "TRACES_TIMEOUT": "3"},
        {"ENDPOINT": "http://a:1", "INSECURE": "true", "TRACES_INSECURE": "false"},
        {"ENDPOINT": "https://a:1", "INSECURE": "true"},
        {"ENDPOINT": "unix:///tmp/collector.sock", "INSECURE": "true"},
    ],
)
def test_grpc_target_security_and_timeout_agree_with_the_official_exporter(otel, open_outbox, variables):
    otel(PROTOCOL="grpc", **variables)
    official, ours = (
        OfficialGrpc(),
        open_outbox().destinations.endpoint,
    )  # neither connects until it has spans
    official.shutdown()
    assert (ours.url, ours.secure, ours.timeout) == (
        official._endpoint,
        not official._insecure,
        official._timeout,
    )


@pytest.mark.parametrize(
    "no_proxy",
    ["", "*", "example.com", ".example.com", "ample.com", "a.example.com:4318", "x, 10.0.0.0/8", "10.1.2.3"],
)
@pytest.mark.parametrize("url", ["http://a.example.com:4318/v1/traces", "https://10.1.2.3/v1/traces"])
def test_the_choice_of_proxy_agrees_with_the_official_exporter(monkeypatch, no_proxy, url):
    monkeypatch.setenv("HTTP_PROXY", "plain.invalid:3128")
    monkeypatch.setenv("ALL_PROXY", "http://other.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    theirs = pytest.importorskip("opentelemetry.exporter.http.transport._proxy")  # not in older SDKs
    assert proxy_for(url) == theirs._get_environ_proxy(url)


def test_requests_go_through_the_proxy_with_its_login(http, otel, both_send, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", http.url.replace("//", "//me:pass@"))
    with HttpSink() as behind:
        otel(ENDPOINT=behind.url)
        request = both_send(http)
    assert request.path == f"{behind.url}/v1/traces"
    assert request.headers["proxy-authorization"] == "Basic bWU6cGFzcw=="


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate and its key, to serve as authority, server and client alike."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "cert.pem").write_bytes(made.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return tmp_path / "cert.pem", tmp_path / "key.pem"


@pytest.mark.parametrize("kind", [HttpSink, GrpcSink])
def test_mutual_tls_works_and_an_unknown_server_is_not_trusted(kind, certificate, otel, both_send):
    cert, key = certificate
    if kind is HttpSink:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
        tls.load_cert_chain(cert, key)
        tls.verify_mode = ssl.CERT_REQUIRED
    else:
        tls = grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())], cert.read_bytes(), True)
    with kind(tls=tls) as sink:
        otel(PROTOCOL=sink.protocol, ENDPOINT=sink.url, CLIENT_CERTIFICATE=cert, CLIENT_KEY=key)
        assert probe(endpoint_at(sink.url))
        otel(CERTIFICATE=cert)
        both_send(sink)


def test_our_requests_are_not_traced_by_the_apps_instrumentation(http, monkeypatch):
    enabled, send = [], HttpTransport.send

    def watched(self, data):
        enabled.append((is_instrumentation_enabled(), is_http_instrumentation_enabled()))
        return send(self, data)

    monkeypatch.setattr(HttpTransport, "send", watched)
    assert probe(endpoint_at(http.url)) is None
    assert enabled == [(False, False)]
    assert is_instrumentation_enabled()
