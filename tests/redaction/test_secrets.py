import base64
import json

import pytest

from tests.support.redaction import Run, redact, shown, words, wrappings

SECRET = "Zq7vLm2xKp"
BODY = "Zq7vLm2xKp4Tn8Rw3Yb6Hd9Fg1Js5Cu0Ae"

SECRET_KEYS = [
    *words("""
    password Password PASSWORD passwd pwd db_password dbPassword DB_PASS PGPASSWORD new_password password2
    password_confirmation passwordHash passphrase apiKey api_key APIKey APIKEY apikey X-Api-Key
    x-goog-api-key OPENAI_API_KEY API_KEY_OPENAI api_keys secret client_secret clientSecret SECRET_KEY_BASE
    aws_secret_access_key SecretString token access_token refreshToken accesstoken id_token X-Auth-Token
    GITHUB_TOKEN csrf_token access_tokens Authorization proxy-authorization auth credentials private_key
    privateKey Cookie Set-Cookie Ocp-Apim-Subscription-Key AccountKey encryption_key
    spring.datasource.password user[password] jwt otp pin cardPin cvv TOKEN_PROD
    """),
    "API Key",
    "Password (old)",
]


@pytest.mark.parametrize("key", SECRET_KEYS)
def test_a_secret_is_masked_by_its_key_in_any_wrapping(key):
    for value in wrappings({key: SECRET, "total": 42}):
        text = shown(value)
        assert SECRET not in text
        assert "[redacted:" in text
        assert "42" in text


@pytest.mark.parametrize(
    "secret",
    [
        *(prefix + BODY for prefix in words("sk- sk-proj- sk-ant-api03- sk_live_ rk_test_ whsec_ AIza")),
        *(prefix + BODY for prefix in words("ya29. ghp_ github_pat_ glpat- xoxb-12- hf_ gsk_ npm_ pypi-")),
        "SG." + BODY + "." + BODY,
        "AKIA" + BODY.upper()[:16],
        "dapi" + "0a1b" * 8,
        f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}==\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_masked_by_its_shape_and_its_sentence_stays(secret):
    assert redact(f"Use {secret}, please.").startswith("Use [redacted:")
    assert redact(f"Use {secret}, please.").endswith("], please.")
    for value in [*wrappings({"note": f"first\n{secret}"}), {secret: 1}, [secret], f"?q=%20{secret}"]:
        assert not any(secret[start : start + 12] in shown(value) for start in range(len(secret) - 11))


@pytest.mark.parametrize(
    "template",
    [
        "password=%s",
        "login failed: password=%s, user=bob",
        "Config(host='db', password='%s', port=5432)",
        'Config(password="%s")',
        "Settings(api_key=SecretStr('%s'))",
        "Settings(token=b'%s')",
        "{'api_key': '%s', 'retries': 3}",
        "{'credentials': {'user': 'bob', 'deep': {'x': ['%s']}}, 'retries': 3}",
        "auth=('bob', '%s')",
        "headers=[(b'x-api-key', b'%s'), (b'accept', b'*/*')]",
        "Headers([('Authorization', 'Bearer %s')])",
        "[{'name': 'X-Api-Key', 'value': '%s'}]",
        "environ({'HOME': '/root', 'DB_PASSWORD': '%s'})",
        'os.environ["STRIPE_SECRET"] = "%s"',
        "HOME=/root\nDB_PASSWORD=%s\nLANG=C",
        "HOME=/root\nDB_PASSWORD=two words %s\nLANG=C",
        'export API_TOKEN="%s"',
        "API_TOKEN = %s",
        "db:\n  user: bob\n  password: %s\n  port: 5432",
        "credentials:\n  user: bob\n  deep:\n    x: %s\nport: 1",
        "api_keys:\n  - %s\nport: 1",
        "  password: |\n    %s\n  port: 1",
        "/login?user=bob&pass=%s",
        "{'user': 'bob', 'pass': '%s'}",
        "password=abc(%s)",
        "password=[abc]%s",
        'SIGNING_KEY="first line\n%s"\nLANG=C',
        "MAPS_KEY=%sAAbb11",
        "jdbc:oracle:thin:scott/%s@db:1521:orcl",
        "bob:%s@tcp(db:3306)/shop",
        "mysql -u root -p%s shop",
        "1 validation error\napi_key\n  Too short [type=too_short, input_value='%s', input_type=str]",
        "GET /v1/rates?base=EUR&api_key=%s&page=2 HTTP/1.1",
        "https://example.com/cb?access_token=%s#top",
        "https://maps.example.com/geo?key=%sAAAA",
        "https://acct.blob.example.net/f?sv=2024&sig=%sAAAA%%3D",
        "https://example.com/?next=%%2Fa%%3Ftoken%%3D%s",
        "postgresql://bob:%s@db.internal:5432/shop",
        "redis://:%s@cache:6379/0",
        "mongodb+srv://bob:p@ss/w#%s@cluster.example.net/db",
        "amqp://bob@corp.com:%s@broker",
        "https://%sAAAAAAAA@github.com/org/repo.git",
        "Server=db;User Id=sa;Password=%s;Encrypt=true",
        "Driver={ODBC};Uid=sa;Pwd={%s};",
        "host=db user=bob password=%s dbname=shop",
        "DefaultEndpointsProtocol=https;AccountKey=%s==;EndpointSuffix=core",
        "Authorization: Bearer %s",
        "authorization: Token %s\r\nAccept: */*",
        'Authorization: Digest username="bob", response="%s"',
        "sent Bearer %s to the server",
        "Cookie: theme=dark; sid=%s; lang=en",
        "curl -H 'X-Api-Key: %s' https://example.com",
        "curl -s -u bob:%s https://example.com",
        "mysql --password=%s shop",
        "deploy --api-key %s --region eu",
        "Command '['deploy', '--token', '%s']' returned 1",
        "<login><password>%s</password></login>",
        '<add key="ApiKey" value="%s" />',
        "[password] => %s",
        ":password => '%s'",
        "**Password:** %s",
        "Your API key: `%s`",
        "My password is %s.",
        "I changed the password to '%s' today",
        "Incorrect API key provided: %s",
        "CREATE USER bob WITH PASSWORD '%s'",
        "https://hooks.slack.com/services/T000/B000/%sAAAAAAAAAA",
        '{"password": "%s',
        '{"password": "a\\"b %s", "x": NaN}',
        '{"password": "%s", "password": ""}',
        '{"p\\u0061ssword": "%s"}',
    ],
)
def test_a_secret_written_out_in_text_is_masked(template):
    text = template % SECRET
    assert SECRET not in Run().inner.text(text)
    for value in wrappings({"note": f"Before.\n{text}"})[:7]:
        assert SECRET not in shown(value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("f(user='bob', password='x y', n=3)", "f(user='bob', password='[redacted:password]', n=3)"),
        ("/r?api_key=abc123&page=2", "/r?api_key=[redacted:api_key]&page=2"),
        ("Password=a,b;Encrypt=true", "Password=[redacted:password];Encrypt=true"),
        (
            "postgres://bob:s3cr3t@db.example.com/shop",
            "postgres://bob:[redacted:password]@db.example.com/shop",
        ),
        ("Authorization: Bearer abc123 was sent", "Authorization: Bearer [redacted:credentials] was sent"),
        ("auth:\n  user: bob\nport: 1", "auth:\n  user: [redacted:credentials]\nport: 1"),
        ("A=1\nTOKEN=abc123\nB=2", "A=1\nTOKEN=[redacted:token]\nB=2"),
    ],
)
def test_only_the_secret_is_masked(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "credentials: {user: bob, word: swordfish}",
        "token: (see the docs, then use password=swordfish",
        "Draft(email='" + "Dear all. " * 30 + "Use password=swordfish')",
    ],
)
def test_one_key_does_not_shield_the_next(text):
    assert "swordfish" not in redact(text)


def test_json_nested_deeper_than_python_can_decode_is_still_redacted():
    text = "[" * 5000 + f'{{"token": "{SECRET}"}}' + "]" * 5000
    assert SECRET not in redact(text)
    assert SECRET not in json.loads(Run().inner.json(text.encode()))


def test_basic_credentials_are_masked():
    encoded = base64.b64encode(b"bob:hunter2").decode()
    assert redact(f"tried Basic {encoded} twice") == "tried Basic [redacted:credentials] twice"


@pytest.mark.parametrize(
    "value",
    [
        {"credentials": {"user": "bob", "nested": [{SECRET: SECRET}]}},
        {"headers": [["Accept", "*/*"], ["X-Api-Key", SECRET]]},
        {"headers": [(b"authorization", SECRET.encode())]},
        {"env": [{"name": "DB_PASSWORD", "value": SECRET}]},
        {"tags": [{"Value": SECRET, "Key": "api-key"}]},
        {"key": BODY},
        {"tokens": {"access": BODY}},
        {"password": {"type": "string", "default": SECRET}},
        {"argv": ["deploy", "--region", "eu", "--token", SECRET]},
        {"columns": ["user", "password"], "rows": [["bob", SECRET]]},
        [["user", "role", "api_key"], ["bob", "admin", SECRET]],
        f"user,password,role\nbob,{SECRET},admin\n",
        f"| user | password |\n|---|---|\n| bob | {SECRET} |",
        {"secret": json.dumps({"anything": SECRET})},
        {"password": SECRET, "by_secret": {SECRET: "bob"}},
    ],
)
def test_secrets_in_other_structures_are_masked(value):
    for wrapped in wrappings(json.loads(json.dumps(value, default=bytes.decode)))[:6]:
        assert SECRET not in shown(wrapped)


def test_numbers_can_be_secrets():
    assert redact({"pin": 4821, "cvv": 123, "seats": 2}) == {
        "pin": "[redacted:pin]",
        "cvv": "[redacted:pin]",
        "seats": 2,
    }
    assert redact("Card(pin=4821)") == "Card(pin=[redacted:pin])"


def test_two_secret_keys_of_an_object_stay_two_keys():
    assert list(redact({"sk-" + BODY: 1, "sk-x" + BODY: json.dumps({"token": SECRET})}).values()) == [
        1,
        '{"token": "[redacted:token]"}',
    ]


def test_text_with_a_lone_surrogate_or_a_nul_is_redacted_and_otherwise_kept():
    assert Run().inner.text("\ud800 a\0b token=abc123 \0é") == "\ud800 a\0b token=[redacted:token] \0é"


def test_json_in_a_string_keeps_its_layout_and_its_numbers():
    for layout in ({"separators": (",", ":")}, {}, {"indent": 4}):
        text = json.dumps({"token": SECRET, "rows": [1, "é"], "price": 1.5}, ensure_ascii=False, **layout)
        text = text.replace("1.5", "1.10000000000000000000001")
        assert redact(text) == text.replace(SECRET, "[redacted:token]")
