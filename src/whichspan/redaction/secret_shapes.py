"""Secrets that can be told by their form: providers' keys, JWTs, private keys, credentials in URLs."""

import binascii
from collections.abc import Callable, Iterator

from whichspan.redaction.shapes import SPACE, START, Finding, Shape, compiled, starts_word
from whichspan.redaction.words import COMMON

_KEY = "[A-Za-z0-9_-]"
_ALNUM = "[A-Za-z0-9]"
# Prefix, the characters that follow, and how many of them at least. Valid in both RE2 and ``re``.
_PROVIDER_KEYS = (
    ("sk-", _KEY, 16),  # OpenAI, Anthropic, OpenRouter, DeepSeek, Langfuse
    ("[sr]k_(?:live|test)_|whsec_", _ALNUM, 10),  # Stripe
    ("AKIA|ASIA|ABIA|ACCA", "[A-Z0-9]", 16),  # AWS
    (r"AIza|GOCSPX-|ya29\.", _KEY, 20),  # Google
    ("gh[pousr]_|github_pat_", "[A-Za-z0-9_]", 20),
    ("glpat-|glrt-|gldt-", _KEY, 16),  # GitLab
    ("xox[abeprs]-|xapp-", "[A-Za-z0-9-]", 10),  # Slack
    ("hf_|gsk_|r8_|npm_|xai-|pplx-|fw_|ntn_|lin_api_|dop_v1_|sbp_|shp(?:at|ss|ca|pa)_", _ALNUM, 24),
    ("pypi-|tvly-|nvapi-|pcsk_|lsv2_|pylf_v|sb_secret_|glsa_|sntry[su]_|dckr_pat_|ATATT", _KEY, 24),
    (r"SG\.", "[A-Za-z0-9_.-]", 40),  # SendGrid
    (r"hv[sb]\.", _KEY, 24),  # Vault
    ("dapi|SK|key-", "[0-9a-f]", 32),  # Databricks, Twilio, Mailgun
)
_CALLED = "(?i:pass(?:word|code|phrase)|api[ _-]?key)"
_UNQUOTED = r"""[^\s\0"'`]"""
_LAST = r"""[^\s\0"'`.,;:!?)]"""  # the sentence's own punctuation stays
_SIGNED_URL_PARAMETERS = "key|sig|signature|code|sas|x-amz-signature|x-goog-signature"


def _shape(rule: str, trigger: str, pattern: str, check: Callable[[str], object] = bool) -> Shape:
    """The secret is the pattern's last group that matched, or else the whole match."""

    def find(text: str) -> Iterator[Finding]:
        for match in compiled(pattern).finditer(text):
            group = match.lastindex or 0
            if check(match[group]):
                yield match.start(group), match.end(group), rule

    return Shape(trigger, find)


def _provider_key(prefixes: str, body: str, least: int) -> Shape:
    def find(text: str) -> Iterator[Finding]:
        position = 0
        while match := compiled(f"(?:{prefixes}){body}{{{least}}}").search(text, position):
            position = match.start() + 1
            if starts_word(text, match.start()):
                rest = compiled(f"{body}*").match(text, match.end())
                position = rest.end() if rest else match.end()
                # A slug such as sk-learn-model-selection is several plain words.
                if not compiled(r"[a-z]{1,14}(?:[-_][a-z]{1,14}){2,}").fullmatch(
                    text, match.start(), position
                ):
                    yield match.start(), position, "api_key"

    return Shape(f"{START}(?:{prefixes}){body}{{8}}", find)


def _is_not_a_word(text: str) -> bool:
    is_word = text.isalpha() and len(text) < 16 and text[1:].islower()
    return not is_word and not compiled(r"[a-z]{1,12}(?:[-/][a-z]{1,12}){1,2}").fullmatch(text)


def _is_user_and_password(text: str) -> bool:
    try:
        decoded = binascii.a2b_base64(text + "==").decode()
    except ValueError:
        return False
    return ":" in decoded and decoded.isprintable()


def _could_be_a_password(text: str) -> bool:
    return text.lower() not in COMMON and (_is_not_a_word(text) and not text.endswith("-"))


SECRET_SHAPES = (
    *(_provider_key(*row) for row in _PROVIDER_KEYS),
    _shape(
        "jwt",
        rf"eyJ{_KEY}{{8,}}\.",
        rf"eyJ{_KEY}{{8,}}+(?:\.{_KEY}++){{0,4}}",
        lambda text: "." in text,
    ),
    _shape(
        "private_key",
        "PRIVATE KEY( BLOCK)?-----",
        # With no last line, as in a message that was shortened, it runs as far as base64 does.
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[^\0-]|-(?!----))*+-----END [A-Z0-9 ]{0,40}-----|[A-Za-z0-9+/=\s\\]*+)",
    ),
    _shape(
        "token",
        rf"(?i:bearer){SPACE}+[\w.~+/-]{{6}}",
        r"(?i:bearer)[ \t]++((?a:[\w.~+/-]){5,}(?a:[\w~+/-])=*+)",
        _is_not_a_word,
    ),
    _shape(
        "credentials",
        "(?:Basic|basic|BASIC) +[A-Za-z0-9+/][A-Za-z0-9+/]?[a-z]*[A-Z0-9+/]",
        "(?:Basic|basic|BASIC) ++([A-Za-z0-9+/]{4,}+=*+)",
        _is_user_and_password,
    ),
    _shape(
        "password",
        r"://[^\s/:]*:\S*@",
        # People leave "@", "#" and "/" unescaped in a password, so it runs to the last "@" before the host.
        r"""://[^\s\0/:"'\[]{0,128}+:(?!\d{1,5}(?:[/?#,;"')]|\s|\Z))([^\s\0"]{1,256}?)@(?![^\s\0/?"',]{0,256}@)""",
    ),
    _shape(
        "password",
        r"jdbc:oracle:|@(?:tcp|unix)\(",
        r"jdbc:oracle:\w{1,8}:\w{1,64}/([^\s\0@]{1,128}+)@|:([^\s\0:]{1,128})@(?:tcp|unix)\(",
    ),
    _shape("password", r"mysql[^\n]* -p\S", r"mysql\w{0,8} [^\0\n]{0,200}?(?<= )-p([^\s\0]++)"),
    _shape("token", r"://[\w-]{16,}@", r"://((?a:[\w-]){16,}+)@"),
    _shape(
        "token",
        rf"[?&;](?i:{_SIGNED_URL_PARAMETERS})=[\w%.~+/-]{{12}}",
        rf"[?&;](?i:{_SIGNED_URL_PARAMETERS})=((?a:[\w%.~+/-]){{12,}}+=*+)",
        _is_not_a_word,
    ),
    _shape(
        "token",
        r"hooks\.slack\.com/|/api/webhooks/|api\.telegram\.org/",
        r"(?:hooks\.slack\.com/[a-z]++/|/api/webhooks/\d++/|api\.telegram\.org/bot)((?a:[\w:/-]){20,}+)",
    ),
    _shape(
        "password",
        r""" (?:-u|--user)[ =]\\*["']?[^\s:]+:\S""",
        r"""curl [^\0\n]{0,400}?(?<= )(?:-u|--user)[ =]["']?[^\s\0:]{1,128}+:([^\s\0"']++)""",
    ),
    # Said in a sentence: password 'x', my token is x, password hunter2, PIN 4821.
    _shape(
        "password",
        rf"""{_CALLED}(?: (?:is|was|to))? \\*["'`]""",
        rf"""\b{_CALLED}(?: (?:is|was|to))? ["'`]({_UNQUOTED}{{4,128}}+)["'`]""",
        _could_be_a_password,
    ),
    _shape(
        "password",
        rf"(?:{_CALLED}|(?i:token|secret)) (?:is|was|provided|used|given)\b",
        rf"""\b(?:{_CALLED}|(?i:token|secret)) (?:is|was|(?:provided|used|given)(?=:)):? ["'`]?"""
        rf"({_UNQUOTED}{{4,256}}{_LAST})",
        _could_be_a_password,
    ),
    _shape(
        "password",
        r"(?i:password) (?:to )?[A-Za-z]+\d",
        rf"\b(?i:password) (?:to )?([A-Za-z]{{2,64}}+\d(?:{_UNQUOTED}{{0,128}}{_LAST})?)",
    ),
    _shape(
        "pin",
        r"(?:(?i:pin|cvv) (?:is|was)|PIN|CVV) \d{3}",
        r"\b(?:(?i:pin|cvv) (?:is|was)|PIN|CVV) (\d{3,8}+)\b",
    ),
)
