"""What a key says about its value, however the key is spelled: ``apiKey``, ``X-Api-Key``, ``db_password``."""

import re
from collections.abc import Iterable

from whichspan.redaction import personal
from whichspan.redaction.words import word_set
from whichspan.values import markers

USERS_KEY = "key"  # named in [redact] keys
KEEP = "keep"  # named in [redact] keep
# These hide nothing by themselves.
BARE_NAME = "bare_name"  # a person's only in context
LOCALITY = "locality"  # personal only as a part of an address
PERSON = "person"  # an object whose ``name`` is a person's
REFERENCE = "reference"  # a long number here is no card
FIELD_LIST = "field_list"  # ["password", "username"] here is no key with its value
IF_RANDOM = "if_random"  # MAPS_KEY or token_github holds a secret if the value looks like one
HINTS = frozenset({BARE_NAME, LOCALITY, PERSON, REFERENCE, FIELD_LIST, IF_RANDOM})

# A key is known by its last words, as English puts the noun last: ``token_count`` is a count.
_SECRET_ENDINGS = {
    "password": "password passwd passphrase pass_phrase passcode pwd pw pass db_pass user_pass "
    "admin_pass smtp_pass mail_pass redis_pass mysql_pass pg_pass ftp_pass proxy_pass auth_pass",
    "secret": "secret secret_key signing_key encryption_key master_key hmac_key session_key shared_key "
    "mnemonic seed_phrase recovery_code backup_code security_answer code_verifier",
    "api_key": "api_key access_key access_key_id app_key application_key auth_key account_key client_key "
    "consumer_key license_key service_key subscription_key functions_key role_key admin_key openai_key "
    "anthropic_key stripe_key",
    "private_key": "private_key priv_key ssh_key",
    "token": "token jwt bearer sessionid jsessionid phpsessid csrf xsrf",
    "credentials": "credential creds authorization auth auth_header",
    "cookie": "cookie",
    "pin": "pin pin_code pin_number otp totp otp_code mfa_code verification_code cvv cvc security_code",
}
SECRET_RULES = frozenset({*_SECRET_ENDINGS, USERS_KEY})
_PERSONAL_ENDINGS = {
    personal.EMAIL: "email e_mail email_address",
    personal.PHONE: "phone telephone tel mobile cell cellphone fax msisdn phone_number phone_no "
    "mobile_number contact_number caller_id",
    personal.CARD: "card card_number card_no card_num cc_number cc_num pan",
    personal.IBAN: "iban",
    personal.SSN: "ssn social_security social_security_number",
    personal.ID_NUMBER: "passport passport_number passport_no national_id tax_id drivers_license "
    "driver_license",
    personal.BIRTH_DATE: "dob birth_date date_of_birth birthday born born_on",
    personal.ADDRESS: "address addr street address_line street_line street_name house_number zip zip_code "
    "postcode postal_code",
    personal.NAME: "first_name last_name middle_name given_name family_name full_name maiden_name surname "
    "forename fname lname legal_name holder_name cardholder cardholder_name name_on_card "
    "account_holder billing_name",
}
_PEOPLE = (
    "customer passenger patient person people employee guest contact recipient traveler traveller applicant"
)
# These mean a secret wherever they stand in a key, unless its last word describes the secret.
_STEMS = {"password": "password", "passwd": "password", "secret": "secret", "apikey": "api_key"}
_DESCRIBING = word_set("""
    age arn at attempts changed count created date days description enabled endpoint env error expires
    expiration expiry field file format header hint id ids label last4 len length link manager message
    method min max mode name names path policy prefix prompt provider ref required reset rules scope scopes
    set source status strength time ttl type updated uri url valid var version ingredient santa
""")
QUALIFIERS = word_set("""
    value values hash str string text b64 base64 pem json data raw plain prod dev test list old new v
""")
_NOT_SECRET_TOKENS = word_set("""
    page next prev previous continuation pagination cursor sync start end stop eos bos pad unk sep cls mask
    per first last max min num input output prompt completion total cached reasoning cancellation progress
""")
_SECRET_TOKENS = word_set("access refresh auth api bearer session id oauth")
_REFERENCES = word_set("""
    order invoice tracking trace span transaction txn ticket booking reference ref serial sku isbn ean gtin
    upc imei barcode timestamp ts time nonce seed shipment receipt
""")
_NOT_POSTAL = word_set("""
    ip mac net peer server host remote local bind listen wallet contract memory base web
""")
_FIELD_LISTS = word_set("""
    required fields columns enum missing include exclude select scopes tags loc
""")
_NOT_SECRET_KEYS = word_set("""
    public pub publishable primary foreign sort partition range hash row cache idempotency dedup routing
    object s file project issue lookup unique site
""")
_COUNTING = word_set("is has num total requires require needs")
_THINGS = word_set("tool product function file model project company hotel package service")
_PAYING = word_set("card cc payment account pan")

_words = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\x00-\x7f]+").findall
_LONGEST_KEY = 120
_MAX_CACHED = 20_000


class Fields(dict[str, str | None]):
    """The rule for each key, or None; worked out the first time that the key is looked up."""

    def __init__(self, preset: str, keys: Iterable[str], keep: Iterable[str]) -> None:
        self.users_keys = {_squash(key) for key in keys} - {""}
        self._keep = {_squash(key) for key in keep} - {""}
        self.secrets = preset != "off"
        self.personal = preset == "standard"
        tables = (_SECRET_ENDINGS if self.secrets else {}) | (_PERSONAL_ENDINGS if self.personal else {})
        self.phrases = {phrase: rule for rule, phrases in tables.items() for phrase in phrases.split()}
        if self.personal:
            self.phrases |= {f"{who}_name": personal.NAME for who in _PEOPLE.split()}
        self._endings = {phrase.replace("_", ""): rule for phrase, rule in self.phrases.items()}
        self._endings |= dict.fromkeys(self.users_keys, USERS_KEY)
        self.people = word_set(_PEOPLE) | {"user"}

    def __missing__(self, key: str) -> str | None:
        if len(key) > _LONGEST_KEY:
            return self[key[-_LONGEST_KEY:]]
        if len(self) >= _MAX_CACHED:
            self.clear()
        is_kept = self._keep and not self._keep.isdisjoint((_squash(key), _squash(key.rpartition(".")[2])))
        rule = self[key] = KEEP if is_kept else self._classify(key)
        return rule

    def phrase(self, words: list[str]) -> str | None:
        """The rule for the words before a colon in prose, of which only the last few may be the key."""
        if words[-1].lower() == "name" and words[-2].lower() in _THINGS:
            return None
        known = any(_squash("".join(words[start:])) in self._endings for start in range(len(words) - 1))
        return self[" ".join(words)] if known or words[-1].lower() == "token" else self[words[-1]]

    def _classify(self, key: str) -> str | None:
        if "[" in key and markers.HIDDEN.search(key):  # it was judged before a part of it was hidden
            return None
        words = [word.lower() for word in _words(key)]
        if self.users_keys and any("".join(words[start:]) in self.users_keys for start in range(len(words))):
            return USERS_KEY
        core = list(words)
        while core and (core[-1].isdecimal() or core[-1] in QUALIFIERS or core[-1] in ("b", "base")):
            if core[-1].isdecimal() and len(core[-1]) > 2:  # an id, such as credit_card_4421486
                break
            core.pop()
        if not core or (core[0] in _COUNTING and len(core) > 1):
            return None
        rule = self._by_ending(core)
        if rule is None and self.secrets:
            rule = _by_stem(words) or _if_random(words)
        if rule is None and core[-1] in _FIELD_LISTS:
            return FIELD_LIST
        return self._hint(core) if rule is None and self.personal else rule

    def _by_ending(self, words: list[str]) -> str | None:
        for start in range(max(len(words) - 5, 0), len(words)):
            tail = "".join(words[start:])
            rule = self._endings.get(tail)
            if rule is None and tail[-1] == "s":
                rule = self._endings.get(tail[:-1]) or (
                    self._endings.get(tail[:-2]) if tail[-3:] == "ses" else None
                )
            if rule is not None:
                return rule if _means_it(tail, words[start - 1] if start else "", words[-1]) else None
        return None

    def _hint(self, words: list[str]) -> str | None:
        last = words[-1]
        if words in (["name"], ["display", "name"]):
            return BARE_NAME
        if last in ("city", "town", "locality", "line", "lines", "unit", "apartment", "apt", "suite"):
            return LOCALITY
        if last.removesuffix("s") in self.people:
            return PERSON
        is_id = last in ("id", "ids") and len(words) > 1
        noun = words[-2] if last in ("number", "no", "num", "code") and len(words) > 1 else last
        return REFERENCE if (is_id or noun in _REFERENCES) and _PAYING.isdisjoint(words) else None


def _means_it(ending: str, before: str, last: str) -> bool:
    if ending == "tokens":
        return before in _SECRET_TOKENS
    if ending == "token":
        return before not in _NOT_SECRET_TOKENS
    if ending in ("pass", "passes"):  # not a boarding pass
        return ending == "pass" and not before
    if ending == "sessionid":  # as one word it is a cookie's name; session_id is how runs are told apart
        return last == ending
    return not (ending.startswith("addr") and before in _NOT_POSTAL)


def _if_random(words: list[str]) -> str | None:
    if words[-1] in ("key", "keys"):
        return IF_RANDOM if _NOT_SECRET_KEYS.isdisjoint(words) else None
    is_a_token = "token" in words or words[-1] == "tokens"
    return (
        IF_RANDOM
        if is_a_token and words[-1] not in _DESCRIBING and _NOT_SECRET_TOKENS.isdisjoint(words)
        else None
    )


def _by_stem(words: list[str]) -> str | None:
    if words[-1] in _DESCRIBING:
        return None
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if rule := _STEMS.get(word) or _STEMS.get(word + following):
            return rule
    # Written as one word: PGPASSWORD, accesstoken.
    glued = _STEMS | {"token": "token"}
    return next(
        (rule for stem, rule in glued.items() if words[-1].endswith(stem) and words[-1] != stem), None
    )


def _squash(key: str) -> str:
    return "".join(_words(key)).lower()
