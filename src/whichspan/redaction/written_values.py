"""Where a value ends when it is written out in text, and whether it is only code or prose."""

from collections.abc import Iterator

from whichspan.redaction.fields import KEEP, SECRET_RULES, USERS_KEY, Fields
from whichspan.redaction.meaning import is_blank
from whichspan.redaction.shapes import Finding, compiled, text_before
from whichspan.redaction.words import COMMON, word_set
from whichspan.values import markers

_BARE = r"""(?:[^\s\0,;&"'<\\]|[,;&](?![\w.-]{1,40}+=|\s|\0|\Z)|["'<](?=\w)|\\(?![nrt"']))++"""
_SCHEME = r"(?i:bearer|basic|token|bot|apikey|api-key|negotiate|ntlm) ++"
_COOKIES = r"""(?=[\w.-]{1,80}+=)(?:[^\s\0"'\\]|(?<=;) |(?<==)"[^\s\0"]*+")++"""
_REST_OF_LINE = r"""(?:[^\0\r\n"'\\]|\\(?![nr"'])|(?<==)"[^\0\r\n"]{0,4096}+")++"""
_SEVERAL_WORDS = r"[^\s\0]{1,256}+(?: [^\s\0=]{1,64}+){1,8}+(?:[\r\n\0]|\Z)"

# Source lines in a stack trace, and templates, name secrets without holding them.
_WORDS = r"(?:[a-z_]{2,}+(?:64|256)?|[A-Z]{1,5}[a-z]{2,}+|[a-z](?=\.)|\.){1,12}+"
_CODE = (
    rf"""{_WORDS}[(\[](?:["'){{\s]|[A-Za-z_][\w.]*+(?:[,)\]=(\[\s]|\Z)|\d{{1,2}}[)\]](?!\w))"""
    r"|(?:self|cls|this|os|process|settings|config|request)\.[A-Za-z_.]++(?![^\s,;)])"
    rf"|{_WORDS} [|=] |(?:await|lambda|new|int|bool|str)\b(?![^\s,;)])"
)
_TEMPLATE = r"\$\{\w++\}|\$[A-Z_]++\b|\{[a-z_.]*+(?:![rs])?\}(?!;)|%s(?!\w)|<[a-zA-Z _-]++>"
_SCHEMA = r"""\{\\*["']type\\*["']: ?\\*["'](?:string|integer|object)"""
_DEFAULT_PASSWORDS = word_set("secret password admin root test postgres")


def end_of(pattern: str, text: str, start: int) -> int:
    match = compiled(pattern).match(text, start)
    return match.end() if match else start


def closing_quote(text: str, start: int, quote: str) -> int:
    """Each level of escaping doubles the backslashes, which tells our quote from one in the value."""
    if len(quote) == 3 and quote[0] != "\\":
        return end_of(rf"(?:(?!{quote})[^\0])*+", text, start)
    level, mark = len(quote), quote[-1]
    # A value of several lines, as in an environment file. Otherwise a quote never closed ends with its line.
    is_assigned = level == 1 and text[start - 2 : start - 1] == "="
    if is_assigned and (end := end_of(rf"[^{mark}\\\0]*+(?={mark}(?:[\r\n\0,)]|\Z))", text, start)) > start:
        return end
    for match in compiled(rf"[\\{mark}\0\n](?:(?<=\\)\\*+{mark}?)?").finditer(text, start):
        if match[0] in "\0\n":
            return match.start()
        if match[0][-1] == mark and (len(match[0]) < level or (len(match[0]) - level) % (2 * level) == 0):
            return max(match.end() - level, match.start())
    return len(text)


def bare_secret(
    text: str, start: int, key: str, rule: str, separator: str, fields: Fields
) -> tuple[int, int]:
    """The start and end of a secret with no quotes around it; equal if there is none."""
    is_unset = text[start - 2 : start] == "= " and compiled(r"\w{1,40}+=\w").match(text, start)
    value_start = end_of(_SCHEME, text, start)
    is_a_verdict = key.lower() == "pass" and (separator != "=" or compiled(r"\d{1,3}\b").match(text, start))
    if is_unset or is_a_verdict or compiled(_TEMPLATE).match(text, value_start):
        return start, start
    if not is_a_setting(text, start, key) and compiled(_CODE).match(text, value_start):
        return start, start
    if rule == "cookie" and (end := end_of(_COOKIES, text, start)) > start:
        return start, end
    if value_start == start and _takes_the_line(text, start, key, separator):
        return start, end_of(_REST_OF_LINE, text, start)
    end = end_of(_BARE, text, value_start)
    value = text[value_start:end].rstrip(".,:)]}")
    if any(value.count(pair[0]) > value.count(pair[1]) for pair in ("()", "[]", "{}")):
        value = text[value_start:end].rstrip(".,:")
    in_code = text[start - 3 : start] == " = " or text[value_start + len(value) : end + 1][:1] in (",", ")")
    is_variable = in_code and (
        value == key.rpartition(".")[2].lstrip("_")
        or (compiled(r"[a-z_]++(?:\.[a-z_]++)++").fullmatch(value) and fields[value] in SECRET_RULES)
    )
    is_folder = key in ("PWD", "OLDPWD") and value.startswith("/")
    if (
        is_variable
        or is_folder
        or (len(value) < 4 and not any(map(str.isalnum, value)))
        or (separator != "=" and _is_prose(text, value, end, rule))
    ):
        return end, end
    return value_start, value_start + len(value)


def is_a_setting(text: str, start: int, key: str) -> bool:
    """``key=value`` as in an environment or a URL, where the value is never code, and not as in a call."""
    before = text_before(text, max(start - len(key) - 1, 0), 2)
    return text[start - 1 : start] == "=" and not before.endswith(("(", ", ", "  "))


def _takes_the_line(text: str, start: int, key: str, separator: str) -> bool:
    """A line of an environment file, or a header whose value has several parts."""
    if text.startswith(("Digest ", "AWS4-", "OAuth "), start):
        return True
    if separator != "=" or not key.isupper() or key.endswith("PWD"):
        return False
    before = text_before(text, start - len(key) - 1, 8)
    starts_line = not before or before.endswith(("\n", "export "))
    return starts_line and compiled(_SEVERAL_WORDS).match(text, start) is not None


def _is_prose(text: str, value: str, end: int, rule: str) -> bool:
    """``Invalid token: expired``, ``Password: must be longer``."""
    if value.lower() in COMMON:
        return value.lower() not in _DEFAULT_PASSWORDS
    is_word = value.isalpha() and value[1:].islower() and len(value) < 14
    goes_on = compiled(r" [a-z]++(?![:=])").match(text, end) is not None
    return is_word and goes_on and rule not in ("password", USERS_KEY)


def indented_block(text: str, start: int, rule: str) -> Iterator[Finding]:
    """Each value in the YAML below a key whose line ends at ``start``."""
    heading = compiled(r"""( *+(?:- )?)["']?[\w.-]++["']?:""").fullmatch(
        text_before(text, start, 200).rpartition("\n")[2].rstrip()
    )
    opening = compiled(r"([|>][-+]?)? *+\r?(?=\n)").match(text, start)
    if heading is None or opening is None:
        return
    label = "" if opening[1] else r"(?:(?:- )?[\w.-]++:(?= |\r?\n)|-(?= )) *+"
    position = opening.end()
    while line := compiled(rf"\n( ++){label}([^\0\r\n]*+)\r?").match(text, position):
        if len(line[1]) <= len(heading[1]):
            break
        position = line.end()
        if not is_blank(line[2]):
            yield *line.span(2), rule


def inside_brackets(text: str, start: int, rule: str) -> Iterator[Finding]:
    """Each value in a dict, list or tuple. Keys stay, so that the text can still be read."""
    if compiled(_TEMPLATE).match(text, start) or compiled(_SCHEMA).match(text, start):
        return
    depth, position = 0, start
    while token := compiled(r"""[\[\](){}\0]|\n\n|\\++["']?|["']|[^\s\0\[\](){},:="'\\]++""").search(
        text, position
    ):
        first, last = token.span()
        position = last
        if hidden := markers.HIDDEN.match(text, first):
            position = hidden.end()
        elif token[0] in "[({":
            depth += 1
        elif token[0] in "])}\0\n\n":
            depth -= 1
            if depth == 0 or token[0].isspace() or token[0] == "\0":
                break
        else:
            is_quoted = token[0][-1] in "\"'"
            if is_quoted:
                first, last = position, closing_quote(text, position, token[0])
                position = last + len(token[0]) * text.startswith(token[0], last)
            is_assigned = text.endswith(("=", ": ", "= "), 0, first) and not text.startswith("b'", first)
            is_name = not (is_quoted or is_assigned) and compiled(rf"{_WORDS}|\\+|.").fullmatch(token[0])
            is_key = compiled(r"\s?[:=(]").match(text, position)
            if not (is_name or is_key or is_blank(text[first:last])):
                yield first, last, rule
    yield position, position, KEEP  # says how far the text has been read
