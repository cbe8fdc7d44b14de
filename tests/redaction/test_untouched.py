"""Ordinary values come back as the very same bytes."""

import random
import uuid

import pytest

from tests.support.redaction import Run, words, wrappings
from whichspan.values.snapshot import snapshot


def assert_untouched(value):
    data = snapshot(value)
    assert Run().inner.json(data).decode() == data.decode()
    assert Run().inner.json(data) is data


@pytest.mark.parametrize(
    "key",
    words("""
    max_tokens token_count input_tokens tokens token_type tokenizer next_page_token eos_token session
    session_id session_count author authority auth_method oauth_provider key sort_key cache_key primary_key
    public_key keyword password_policy password_min_length secret_name secretary api_key_id passed
    passenger_count bypass shipping spin hotel company name tool_name file_name hostname model_name city
    country state zip_file email_subject phone_model card_type ip_address mac_address
    """),
)
def test_a_key_that_only_resembles_a_sensitive_one(key):
    for value in (256, "Value 42x"):
        for wrapped in wrappings({key: value}):
            assert_untouched(wrapped)


@pytest.mark.parametrize(
    "value",
    [
        "Bake the cookie dough before the next session; the author keeps it secret.",
        "The secret ingredient: salt. The token is valid. The password is incorrect.",
        "Invalid token: expired",
        'name = input("Password: ")\nprint("Welcome")',
        "PASS: test_login, pass=12 fail=0",
        {
            "num_secrets": 3,
            "requires_auth": "yes",
            "tokens": ["Hello", "world"],
            "keys": ["password", "other"],
        },
        {"key": "9e107d9d372bb6826bd81d3542a419d6", "public_key": "Zq7vLm2xKp4Tn8Rw3Yb6"},
        {"pass": 12, "boarding_pass": "BP1234"},
        "self.auth = auth\ntoken = await refresh(client)\nsecret: Optional[str] = None",
        "from client import (\n    auth,\n    sessions,\n)",
        "Password: must be at least 8 characters",
        "Please enter your password:\nThen press Enter",
        "The bearer of bad news wants basic economy. Use Bearer authentication.",
        "    client = connect(host, password=password, token=self.token)",
        "    token = get_token()\n    api_key = os.environ['KEY']",
        "def login(user: str, password: str) -> Token:",
        "Authorization: Bearer <token>, or password=${DB_PASSWORD}",
        "PWD=/home/app\nTOKEN= USER=bob",
        "pip install sk-learn-model-selection for task-1234567890abcdefgh",
        "http://localhost:8080/users/@me and git@github.com:org/repo.git and logo@2x.png and react@18.2.0",
        "2024-05-20T10:00:00+05:30 2024-05-20 10:00:00.123456+0000 20240520103000 06:00:00+1",
        "version 1.2.3.4567, 10.0.19041.1234, 192.168.100.1000",
        "$1,234,567.89, +1234567890.50, 0.4111111111111111, 4111111111111111.5, +1 000 000 000",
        "Order 4111111111111111, invoice #123-45-6789, order 112-1234567-1234567",
        {"order_id": 4111111111111111, "tracking_number": "4111111111111111"},
        {"password": None, "token": "", "has_password": True, "auth": False, "credentials": {}},
        {"name": "get_weather", "arguments": {"city": "Paris"}},
        {"name": "Desk Lamp", "sku": "L-1", "price": 12.5},
        {"address": "localhost:8080"},
        {"address": "10.0.0.1"},
        {"address": "0x52908400098527886E0F7030069857D2E4169EE7"},
        {"full_name": "org/repo", "email": "unknown", "phone": "n/a", "card": "visa", "cell": "A1"},
        {"token": "Hello", "logprob": -0.1},
        {"required": ["password", "username"], "fields": ["email", "first_name"]},
        {"required": ["api_key", "endpoint"], "order": ["user", "password", "remember"]},
        {
            "properties": {
                "password": {"type": "string"},
                "dob": {"type": "string", "description": "As 1990-01-01"},
            }
        },
    ],
)
def test_an_ordinary_value(value):
    assert_untouched(value)


def test_ids_times_and_prices_are_not_taken_for_cards_or_phones():
    chance = random.Random(1)
    for _ in range(3000):
        seconds = chance.randrange(1_500_000_000, 1_990_000_000)
        times = [seconds * 10**digits + chance.randrange(10**digits) for digits in (0, 3, 6, 9)]
        ids = [
            str(uuid.UUID(int=chance.getrandbits(128))),
            chance.randbytes(16).hex(),
            chance.randbytes(8).hex(),
        ]
        prices = [chance.random(), round(chance.uniform(0, 1e7), 2), chance.randrange(10**10)]
        values = [*times, *ids, *prices]
        assert_untouched([values, " ".join(map(str, values)), {"order_id": chance.randrange(10**15, 10**16)}])
