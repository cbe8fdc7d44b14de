import pytest

from whichspan.errors import PolicyError
from whichspan.export import endpoint as endpoints
from whichspan.export.destinations import resolve_destinations
from whichspan.policy import load_policy

OTEL = "OTEL_EXPORTER_OTLP_"


@pytest.fixture
def resolve(monkeypatch, tmp_path):
    def resolve(file=None, argument=None, app_exports=False, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name if name.startswith("OTEL_") else OTEL + name, value)
        if file:
            (tmp_path / "whichspan.toml").write_text(f"[export]\n{file}")
        return resolve_destinations(load_policy(argument and {"export": argument}), app_exports=app_exports)

    return resolve


def test_without_an_endpoint_spans_go_to_the_store(resolve, tmp_path):
    assert resolve().describe() == str(tmp_path / ".whichspan")
    assert not resolve(file="local = false")


def test_an_endpoint_replaces_the_store_unless_a_copy_is_asked_for(resolve):
    assert not resolve(ENDPOINT="http://a:4318").local
    assert resolve(file="local = true").local


def test_argument_outranks_environment_which_outranks_file(resolve):
    assert resolve(file='endpoint = "http://file"').endpoint.url == "http://file/v1/traces"
    assert resolve(ENDPOINT="http://env").endpoint.url == "http://env/v1/traces"
    assert resolve(argument={"endpoint": "http://arg/v1/traces"}).endpoint.url == "http://arg/v1/traces"


def test_port_4317_means_grpc_unless_a_protocol_is_named(resolve):
    assert resolve(ENDPOINT="http://a:4317").endpoint.label == "grpc://a:4317"
    assert resolve(PROTOCOL="http/protobuf").endpoint.label == "http://a:4317/v1/traces"


def test_the_grpc_default_of_opentelemetry_instrument_does_not_break_a_policys_endpoint(resolve):
    assert resolve(file='endpoint = "http://a:4318"', PROTOCOL="grpc").endpoint.protocol == "http/protobuf"


def test_when_the_app_exports_we_add_only_what_the_policy_names(resolve):
    assert not resolve(app_exports=True, ENDPOINT="http://theirs:4317", HEADERS="key=theirs", TIMEOUT="junk")
    added = resolve(file='endpoint = "http://ours:4318"', app_exports=True)
    assert (added.endpoint.url, added.endpoint.headers, added.local) == (
        "http://ours:4318/v1/traces",
        (),
        False,
    )


@pytest.mark.parametrize(
    "variables",
    [
        {"ENDPOINT": "http://localhost:4318/"},
        {"ENDPOINT": "127.0.0.1:4317"},
        {"TRACES_ENDPOINT": "http://LOCALHOST:4318/v1/traces"},
        {"OTEL_TRACES_EXPORTER": "otlp"},
    ],
)
def test_the_apps_own_collector_is_not_sent_to_twice(resolve, variables):
    assert not resolve(file='endpoint = "http://localhost:4318"', app_exports=True, **variables)


def test_headers_go_only_to_the_endpoint_they_were_meant_for(resolve):
    assert resolve(argument={"endpoint": "http://a"}, HEADERS="key=1").endpoint.headers == (("key", "1"),)
    assert resolve(argument={"endpoint": "http://a"}, ENDPOINT="http://b").endpoint.headers == ()


def test_exporter_none_switches_off_all_but_what_the_policy_names(resolve):
    assert not resolve(OTEL_TRACES_EXPORTER="none", ENDPOINT="http://a")
    assert resolve(file="local = true").local


def test_credentials_are_never_shown(resolve):
    destinations = resolve(ENDPOINT="https://me:hunter2@a/otlp?key=hunter2", HEADERS="key=hunter2")
    assert destinations.describe() == "https://a/otlp/v1/traces"
    assert "hunter2" not in repr(destinations)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENDPOINT", "collector:4318"),
        ("ENDPOINT", "http://me:hunter2@a:port"),
        ("ENDPOINT", "http://"),
        ("ENDPOINT", '"http://a:4318"'),
        ("TRACES_ENDPOINT", "ftp://a"),
        ("PROTOCOL", "thrift"),
        ("HEADERS", "Authorization: hunter2"),
        ("HEADERS", "a=hunter2%0D%0Ab:c"),
        ("TIMEOUT", "soon"),
        ("TIMEOUT", "nan"),
        ("COMPRESSION", "zip"),
        ("CERTIFICATE", "missing.pem"),
        ("CLIENT_KEY", "-----BEGIN hunter2"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_quoted(resolve, caplog, name, value):
    with pytest.raises(PolicyError, match=OTEL + name) as raised:
        resolve(**{"ENDPOINT": "https://a", name: value})
    assert "hunter2" not in str(raised.value) + caplog.text


def test_a_missing_grpc_extra_gets_the_install_command(resolve, monkeypatch):
    monkeypatch.setattr(endpoints, "find_spec", lambda name: None)
    with pytest.raises(PolicyError, match=r"pip install 'whichspan\[grpc\]'"):
        resolve(ENDPOINT="http://a:4317")
