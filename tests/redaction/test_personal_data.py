import json

import pytest

from tests.support.redaction import STANDARD, Run, redact, shown, wrappings
from whichspan.policy.schema import Redact
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.values import markers

SPELLINGS = [
    (
        "email",
        "email",
        [
            "ada.quill@example.org",
            "Ada.Quill@EXAMPLE.org",
        ],
    ),
    ("email", "contact", ["o'hara+news@mail.example.co.uk"]),
    ("email", "address", ["zoë@bücher.example"]),
    ("card", "card_number", ["4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111"]),
    ("card", "pan", ["378282246310005", "3782 822463 10005"]),
    ("iban", "iban", ["DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "de89370400440532013000"]),
    ("iban", "iban", ["BE68 5390 0754 7034"]),
    ("ssn", "ssn", ["460-89-9847"]),
    ("phone", "phone", ["(415) 555-0132", "415-555-0132", "+1 415 555 0132", "+14155550132", "415.555.0132"]),
    ("phone", "mobile", ["+44 20 7946 0958", "+44 (0)20 7946 0958"]),
    ("phone", "tel", ["+33 6 12 34 56 78"]),
]


@pytest.mark.parametrize(("kind", "key", "spellings"), SPELLINGS)
def test_one_pseudonym_by_key_and_by_shape_in_each_spelling(kind, key, spellings):
    pseudonym = redact({key: spellings[0]})[key]
    assert markers.PSEUDONYM.fullmatch(pseudonym)
    assert pseudonym.startswith(f"[{kind}#")
    for spelling in spellings:
        assert redact(f"Try {spelling} from now.") == f"Try {pseudonym} from now."
        assert pseudonym in STANDARD.pseudonyms(spelling)
        for value in [*wrappings({"note": f"Line\n{spelling}."}), {spelling: 1}, {key: spelling}]:
            assert pseudonym in shown(value)


def test_pseudonyms_differ_by_value_and_by_key():
    other = Redactor(Redact(), HashKey.ephemeral()).for_run(1)
    assert len({redact("a@example.org"), redact("b@example.org"), other.text("a@example.org")}) == 3


def test_a_card_held_as_a_number():
    assert redact([4111111111111111, 4111111111111112]) == [redact("4111111111111111"), 4111111111111112]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4111 1111 1111 1111 12/27", "# 12/27"),
        ("4111 1111 1111 1111 123", "# 123"),
        ("in 2024 4111 1111 1111 1111", "in 2024 #"),
        ("4111111111111111 5555555555554444", "# #"),
        ("my card is 501864667909", "my card is #"),
        ("parcel 501864667909", "parcel 501864667909"),
        ("DE89370400440532013001", "DE89370400440532013001"),
        ("my SSN is 460899847", "my SSN is #"),
        ("call me on 020 7946 0958 today", "call me on # today"),
        ("I was born on April 5, 1990 in May", "I was born on # in May"),
        ("- **Date of Birth:** 1990-04-05", "- **Date of Birth:** #"),
        ("First Name: Ada, Last Name: Quill", "First Name: #, Last Name: #"),
        ("Address: 12 Larch Way, Leeds\nTotal: 5", "Address: #\nTotal: 5"),
        ("User(name='Ada Quill', email='a@example.org', id=7)", "User(name='# #', email='#', id=7)"),
        ("User(dob=datetime.date(1990, 4, 5))", "User(dob=#)"),
        ("/s?first_name=ada&zip=02134&page=2", "/s?first_name=#&zip=#&page=2"),
        ("请联系ada@example.org谢谢", "请联系#谢谢"),
        ("Contact Ada Quill <ada@example.org>", "Contact # # <#>"),
        ("Tool name: Search\nemail: a@example.org", "Tool name: Search\nemail: #"),
        ("id,name,dob\n1,Ada Quill,1990-04-05\n", "id,name,dob\n1,# #,#\n"),
        ("<ada@example.org>, mailto:bo@example.org", "<#>, mailto:#"),
    ],
)
def test_personal_data_in_prose(text, expected):
    assert markers.PSEUDONYM.sub("#", redact(text)) == expected


@pytest.mark.parametrize(
    "value",
    [
        {"first_name": "Ada", "lastName": "Quill"},
        {"name": "Ada Quill", "email": "a@example.org"},
        {"name": "Ada Quill", "address": {"street": "12 Larch Way"}},
        {"name": {"first": "Ada", "last": "Quill"}},
        {"customer": {"id": 7, "name": "Ada Quill"}},
        {"passengers": [{"name": "Ada Quill"}]},
        {"First Name *": "Ada", "Last name:": "Quill"},
        {"customer_name": "Quill, Ada"},
    ],
)
def test_a_name_is_hidden_in_context(value):
    for wrapped in wrappings(value)[:6]:
        text = shown(wrapped)
        assert "Ada" not in text
        assert "Quill" not in text
        assert STANDARD.pseudonyms("Quill")[-1] in text


def test_a_tools_name_beside_an_email_stays():
    assert redact({"name": "send_email", "email": "a@example.org"})["name"] == "send_email"


def test_a_full_name_reads_the_same_whole_and_in_parts():
    parts = redact({"first_name": "Ada", "last_name": "QUILL"})
    assert redact({"full_name": "Ada Quill"})["full_name"] == " ".join(parts.values())
    assert " ".join(parts.values()) in STANDARD.pseudonyms("ada quill")


def test_an_address_keeps_its_shape_and_its_region():
    address = {"line1": "12 Larch Way", "city": "Leeds", "postcode": "LS1 4AP", "lat": 53.8, "country": "UK"}
    hidden = redact({"shipping_address": address})["shipping_address"]
    assert hidden.pop("country") == "UK"
    assert list(hidden) == ["line1", "city", "postcode", "lat"]
    assert all(markers.PSEUDONYM.fullmatch(part) for part in hidden.values())


def test_a_birth_date_has_one_pseudonym_however_it_is_written():
    dates = [
        "1990-04-25",
        "04/25/1990",
        "25.04.1990",
        "April 25, 1990",
        "25th Apr 1990",
        "1990-04-25T00:00:00",
    ]
    assert len({redact({"dob": date})["dob"] for date in dates}) == 1


def test_the_secrets_preset_leaves_personal_data():
    value = {"email": "a@example.org", "first_name": "Ada", "note": "card 4111111111111111"}
    assert redact(value | {"token": "abc"}, preset="secrets") == value | {"token": "[redacted:token]"}


def test_another_writers_escapes_hide_nothing():
    text = '{"to": "ada\\u0040example.org", "url": "postgres:\\/\\/bob:hunter2x@db\\/shop"}'
    hidden = json.loads(Run().inner.json(text.encode()))
    assert hidden == {"to": redact("ada@example.org"), "url": "postgres://bob:[redacted:password]@db/shop"}
