"""Finds e-mail addresses, phone numbers and card numbers, so that they stay off remote models."""

import re
import unicodedata
from collections.abc import Iterator

_MAILBOX = re.compile(r"\w[\w.%+-]*$", re.ASCII)
_CYRILLIC_MAILBOX = re.compile(r"[а-яё0-9][а-яё0-9._-]*$", re.IGNORECASE)
_DOMAIN = re.compile(
    r"@((?:[a-zа-яё0-9-]{1,63}\.){1,8}(?:[a-z]{2,24}|рф|рус))(?![a-z0-9])", re.IGNORECASE
)
# "logo@2x.png" is a file, as "git@…" is a repository.
_FILE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".js", ".css", ".json")
_MANY_DIGITS = re.compile(r"\d(?:[\s().\\\u2010-\u2015\u2212-]{0,3}\d){9}")
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_START = r"(?:(?<=wa\.me/)|(?<![0-9A-Za-z_/])(?<![0-9A-Za-z][.-]))"
_END = r"(?![0-9A-Za-z_]|[.-][0-9])"
_GAP = r"(?:[ ]?-[ ]?|[ .])?"
_LOCAL = rf"\d{{3}}{_GAP}\d\d{_GAP}\d\d"
# Ten digits in all: an area code of three to five, then the subscriber's number.
_RUSSIAN = (
    rf"(?:\(?[3489]\d\d\)?{_GAP}(?:{_LOCAL}|\d\d{_GAP}\d\d{_GAP}\d{{3}}|\d\d{_GAP}\d{{3}}{_GAP}\d\d)"
    rf"|\(?[348]\d{{3}}\)?{_GAP}\d\d{_GAP}\d\d{_GAP}\d\d|\([348]\d{{4}}\){_GAP}\d{_GAP}\d\d{_GAP}\d\d)"
)
_NUMBER = re.compile(
    rf"""{_START}(?:
        (?P<card>[2-6]\d{{3}}(?:(?:[ -]?\d{{4}}){{3}}(?:\d{{2,3}})?|[ -]?\d{{6}}[ -]?\d{{4,5}}))
      | (?:\+\ ?7|[78]){_GAP}(?P<russian>{_RUSSIAN})
      | (?P<local>(?:\([3489]\d\d\)|9\d\d|49[59]|812)[ -]?\d{{3}}[ -]\d\d[ -]\d\d)
      | (?:\+?1{_GAP})?(?P<american>(?:\([2-9]\d\d\)\ ?|[2-9]\d\d[.-])\d{{3}}[.-]\d{{4}})
      | \+(?P<international>[1-9](?:[ ()-]{{0,2}}\d|\.\d(?=\d)){{9,14}})
      | (?P<bare>\d{{10,11}}|0\d{{1,4}}[ -]\d{{3,4}}[ -]?\d{{4}})
    ){_END}""",
    re.VERBOSE | re.ASCII,
)
_NAMES_A_PHONE = re.compile(
    r"(?:phone|\btel|mobile|\bcall|whatsapp|\bтел|звон|\bмоб|电话|手机|電話)\D{0,20}$",
    re.IGNORECASE,
)
_NAMES_SOMETHING_ELSE = re.compile(
    r"(?:order|invoice|tracking|account|serial|\bsku|\bid|imei|isbn|заказ\w{0,2}|накладн\w\w|трек"
    r"|артикул|\bинн|огрн|订单号?|注文番号)(?:[\s:=#№.-]|number|no|id|is|номер){0,6}$",
    re.IGNORECASE,
)
_IS_AN_AMOUNT = re.compile(r" ?(?:[₽$€%]|руб|rub|usd|eur|bytes)", re.IGNORECASE)


def find_personal_data(text: str) -> set[str]:
    """Each item in one spelling: an address in lower case, a phone as +digits, a card as digits.

    >>> sorted(find_personal_data("Ann@Example.com, 8 (900) 000-11-22, order 89000001133"))
    ['+79000001122', 'ann@example.com']
    """
    has_digits = _MANY_DIGITS.search(text)
    if not has_digits and "@" not in text and "＠" not in text:
        return set()
    # Markdown escapes, non-breaking spaces and typographic dashes hide nothing.
    text = _DASHES.sub("-", unicodedata.normalize("NFKC", text)).replace("\\", "")
    return {*_addresses(text), *(_numbers(text) if has_digits else ())}


def kind_of(item: str) -> str:
    """What an item is, for a message that must not show it."""
    if "@" in item:
        return "an e-mail address"
    return "a phone number" if item.startswith("+") else "a card number"


def _addresses(text: str) -> Iterator[str]:
    for domain in _DOMAIN.finditer(text):
        before = text[max(0, domain.start() - 64) : domain.start()]
        mailbox = _MAILBOX.search(before) or _CYRILLIC_MAILBOX.search(before)
        if mailbox and mailbox[0] != "git" and not domain[1].lower().endswith(_FILE_ENDINGS):
            yield f"{mailbox[0].lstrip('_')}@{domain[1]}".lower()


def _numbers(text: str) -> Iterator[str]:
    for match in _NUMBER.finditer(text):
        form = match.lastgroup or ""
        digits = re.sub(r"\D", "", match[form].replace("(0)", ""))
        before = text[max(0, match.start() - 40) : match.start()]
        is_marked = match[0].startswith("+") or "(" in match[0]
        if _IS_AN_AMOUNT.match(text, match.end()) or (
            not is_marked and _NAMES_SOMETHING_ELSE.search(before) and not _is_spaced_card(match)
        ):
            continue
        if form == "card":
            if _passes_luhn(digits):
                yield digits
        elif form == "bare":
            # Digits alone could be anything, unless the text calls them a phone.
            if _NAMES_A_PHONE.search(before):
                yield f"+7{digits}" if len(digits) == 10 and digits[0] == "9" else f"+{digits}"
        else:
            yield {"american": "+1", "international": "+"}.get(form, "+7") + digits


def _is_spaced_card(match: re.Match[str]) -> bool:
    return match.lastgroup == "card" and " " in match[0]


def _passes_luhn(digits: str) -> bool:
    values = [int(digit) for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * v, 10)) for v in values[1::2])) % 10 == 0
