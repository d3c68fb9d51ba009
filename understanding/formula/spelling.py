"""Respell what R users type (backticks, dotted names, ``^``, ``.``) as Python tokens."""

import json
import keyword
import re
import unicodedata

from understanding.errors import FormulaError

DOT = "__every_other_column__"
MAX_LENGTH = 200_000
MAX_NESTING = 40

QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_TOKEN = re.compile(
    rf"(?P<quoted>{QUOTED})"
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"
    r"|(?P<name>\.?[^\W\d][\w.]*)(?P<called>\s*(?:\(|=(?!=)))?"
    r"|(?P<sign>[.^]|%in%|%/?%|!(?!=))"
)
_SIGNS = {".": DOT, "^": "**", "%in%": " in ", "%%": "%", "%/%": "//", "!": " not "}


def quote(column: str) -> str:
    """How a formula spells a column: ``x``, or ``Q("a b")``."""
    # Python normalises identifiers, which would turn the micro sign into a Greek mu.
    plain = (
        column.isidentifier() and not keyword.iskeyword(column) and unicodedata.is_normalized("NFKC", column)
    )
    # patsy reads "nan" and "inf" as numbers.
    if plain and column.lower() not in {"nan", "inf", "infinity"}:
        return column
    return f"Q({json.dumps(column, ensure_ascii=False)})"


def unquoted(text: str) -> str:
    """The text with its quoted parts blanked, for a search that they must not mislead."""
    return re.sub(QUOTED, lambda match: "\0" * len(match[0]), text)


def calls(text: object, function: str) -> bool:
    """Whether a formula, which may not have been checked yet, calls a function."""
    is_readable = isinstance(text, str) and len(text) <= MAX_LENGTH
    return is_readable and re.search(rf"(?<![\w.]){function}\s*\(", unquoted(str(text))) is not None


def respell(text: str, columns: tuple[str, ...]) -> tuple[str, str]:
    """The two sides of a formula, as Python tokens."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Try 'y ~ .'."
        )
    bare = unquoted(text)
    _check_brackets(bare)
    _check_unquoted_names(bare, columns)
    tilde = bare.find("~")
    left, right = text[:tilde].strip(), text[tilde + 1 :].strip()
    if tilde < 0 or not left or not right:
        raise FormulaError(f"A formula needs a response, '~' and predictors, as in 'y ~ x'; got {text!r}.")
    known = set(columns)

    def replace(match: re.Match[str]) -> str:
        token, name = match[0], match["name"]
        if token[0] == "`":
            return quote(token[1:-1])
        if name and match["called"]:
            # "as" is a keyword in Python.
            return token.replace("as.factor", "factor").replace("as.", "as_")
        if name and (name in known or ("." in name and not name.startswith(("np.", "numpy.")))):
            return quote(name)
        return _SIGNS.get(token, token)

    return _TOKEN.sub(replace, left), _TOKEN.sub(replace, right)


def _check_brackets(bare: str) -> None:
    if stray := re.search("[`'\"]", bare):
        raise FormulaError(f"The formula has a {stray[0]} that is never closed.")
    depth = 0
    for bracket in re.findall(r"[()\[\]]", bare):
        depth += 1 if bracket in "([" else -1
        if depth > MAX_NESTING:
            raise FormulaError(
                f"The formula nests brackets more than {MAX_NESTING} deep, which is the limit."
            )
    if depth:
        raise FormulaError(f"The formula has a bracket that is never {'closed' if depth > 0 else 'opened'}.")


def _check_unquoted_names(bare: str, columns: tuple[str, ...]) -> None:
    # Left alone, a column called "x-w" would be read as x without w.
    for column in sorted(columns, key=len, reverse=True):
        if column.isidentifier() or column not in bare or not re.search(r"[^\W\d]", column):
            continue
        is_one_name = re.fullmatch(r"\.?[^\W\d][\w.]*", column.strip())
        if not is_one_name and re.search(rf"(?<![\w.]){re.escape(column)}(?![\w.])", bare):
            raise FormulaError(f"The column {column!r} needs backticks in a formula: `{column}`.")
