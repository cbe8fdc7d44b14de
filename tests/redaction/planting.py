"""Random values, with a secret planted at a random place."""

import json
import string

from hypothesis import strategies as st
from stdnum import luhn

from tests.support.redaction import words

# Pieces that, strung together, come close to what the rules look for.
FRAGMENTS = [
    *words("""
    password token api_key Secret name email dob first_name address city customer Bearer pin value card key
    tokens Zq7vLm2xKp4Tn8Rw3 = : , ; & ? / // @ . - -- _ { } [ ] ( ) < > </ | ' " \\ \\n \\" %20
    %3D \\u0041 is
    Ada Quill x1y2z3w4 sk- abcdefgh12345678 example.org 4111111111111111 4111 1111 460-89-9847 1990-04-05 +1
    415 555 0132 0.0109 GB82WEST12345698765432 postgres:// é 李
    """),
    *("  \n\t\r"),
    '": "',
    "='",
]

_random = st.randoms(use_true_random=False)


def _body(length):
    return _random.map(
        lambda chance: "Z9" + "".join(chance.choices(string.ascii_letters + string.digits, k=length))
    )


_card = st.integers(0, 10**14 - 1).map(lambda n: (start := f"4{n:014}") + luhn.calc_check_digit(start))
_by_shape = st.one_of(
    st.tuples(st.sampled_from(["sk-", "ghp_", "xoxb-", "AIza", "eyJhbGciOiJIUzI1NiJ9."]), _body(34)).map(
        lambda parts: ("".join(parts), parts[1])
    ),
    _card.map(lambda card: (card, card)),
    _body(8).map(lambda name: (f"{name}@example.org", name)),
    st.tuples(
        st.sampled_from(
            ["password=%s", "Bearer %s", "redis://u:%s@db", "f(token='%s')", "/a?b=1&api_key=%s"]
        ),
        _body(12),
    ).map(lambda parts: (parts[0] % parts[1], parts[1])),
)
_SECRET_KEYS = ["password", "apiKey", "X-Api-Key", "db_password", "credentials", "CLIENT_SECRET"]


def values(texts):
    scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
    return st.recursive(
        scalars,
        lambda inner: (
            st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4) | inner.map(json.dumps)
        ),
        max_leaves=8,
    )


def jumble(chance, depth=0):
    """A value made of FRAGMENTS, from a ``random.Random``."""
    kind = chance.choice(
        ["text", "text", "text", "number", "list", "object", "json"][: 4 if depth > 2 else 7]
    )
    if kind == "text":
        return "".join(chance.choices(FRAGMENTS, k=chance.choice([1, 1, 2, 3, 4, 6, 12])))
    if kind == "number":
        return chance.choice([4111111111111111, 0.0109, 78750, -5, None, True])
    parts = [jumble(chance, depth + 1) for _ in range(chance.randint(1, 3))]
    if kind == "object":
        return {"".join(chance.choices(FRAGMENTS, k=chance.randint(1, 3))): part for part in parts}
    return parts if kind == "list" else json.dumps(parts[0])


@st.composite
def planted(draw):
    """A value, and the text that must not be left of it."""
    texts, gap = st.text(max_size=12), st.sampled_from(" \n\t\"'(")
    if draw(st.booleans()):
        written, secret = draw(_by_shape)
        text = draw(texts) + draw(gap) + written + draw(st.sampled_from(" \n\t")) + draw(texts)
        value = draw(st.sampled_from([text, {text: 1}, text.encode().decode("ascii", "replace") * 30]))
    else:
        secret = draw(_body(10))
        key = draw(st.sampled_from(_SECRET_KEYS))
        value = draw(
            st.sampled_from([{key: secret}, {key: {"a": [secret]}}, [[key, secret]], [secret, {key: secret}]])
        )
    for _ in range(draw(st.integers(0, 4))):
        other = draw(values(texts))
        long_list = [{"n": 1}] * 20
        wrap = draw(st.sampled_from(["list", "object", "json", "long"]))
        value = {
            "list": [other, value, other],
            "object": {"other": other, draw(texts) + "_": value},
            "json": json.dumps(value, ensure_ascii=draw(st.booleans())),
            "long": [*long_list, value, *long_list],
        }[wrap]
    return value, secret
