"""The `${...}` expressions of Flux's post-build substitution.

They look like the shell's and differ in places: `:+` and `:?` give a default as `:-` does, `${name-word}` is an
error, and only `#` and `%` take a glob.
"""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

MAX_VALUE = 4096

# A variable's value, or None if it cannot be told. The flag says whether the expression gives a default.
ValueOf = Callable[[str, bool], str | None]

_MAX_NESTING = 10
_SIGN = re.compile(r"\$[${]")
_HEAD = re.compile(r"\$\{(?:#(\w+)(?=\})|(\w+)(:[-=?+]|=|:|[,^]{1,2}|/[/#%]?|##?|%%?|(?=\})))")
_DEFAULTS = ("=", ":-", ":=", ":?", ":+")
_ESCAPE = re.compile(r"\\([/\\])|\$(\$)")
_WORD = re.compile(r"(?:(?!\$\{)[^}])+")
_OFFSET = re.compile(r"(?:(?!\$\{)[^:}])+")
_PATTERN = re.compile(r"(?:\\[/\\]|\$\$|(?!\$\{)[^/])+")
_REPLACEMENT = re.compile(r"(?:\$\$|(?!\$\{)[^}])+")
_SEPARATORS = {":": re.compile(":+"), "/": re.compile("/+")}
_NUMBER = re.compile(r"[-+]?[0-9]{1,18}")


class _BadSyntax(Exception):
    pass


def substituted(text: str, value_of: ValueOf) -> str:
    """An expression that cannot be evaluated stays as it is written."""
    parts, position = [], 0
    while sign := _SIGN.search(text, position):
        parts.append(text[position : sign.start()])
        if sign[0] == "$$":
            value: str | None = "$"
            position = sign.end()
        else:
            try:
                value, position = _expression(text, sign.start(), value_of, 0)
            except _BadSyntax:
                # Flux fails the build here, so the rest does not matter.
                position = sign.start()
                break
        parts.append(text[sign.start() : position] if value is None else value)
    return "".join(parts) + text[position:]


def _expression(text: str, start: int, value_of: ValueOf, depth: int) -> tuple[str | None, int]:
    """The value of the expression that starts here, and where it ends."""
    if depth > _MAX_NESTING or not (head := _HEAD.match(text, start)):
        raise _BadSyntax
    measured, name, operator = head.groups("")
    position = head.end()
    arguments: list[str | None] = []

    def read(word: re.Pattern[str], escapes: bool = False) -> None:
        nonlocal position
        if text.startswith("${", position):
            argument, position = _expression(text, position, value_of, depth + 1)
        elif found := word.match(text, position):
            argument, position = _ESCAPE.sub(r"\1\2", found[0]) if escapes else found[0], found.end()
        else:
            raise _BadSyntax
        arguments.append(argument)

    if operator in _DEFAULTS:
        while not text.startswith("}", position):
            read(_WORD)
    elif operator[:1] in ("#", "%"):
        read(_WORD)
    elif operator[:1] in _SEPARATORS:
        replaces = operator != ":"
        read(_PATTERN if replaces else _OFFSET, replaces)
        if separator := _SEPARATORS[operator[0]].match(text, position):
            position = separator.end()
            if not (replaces and text.startswith("}", position)):
                read(_REPLACEMENT if replaces else _WORD, replaces)
        elif replaces:
            raise _BadSyntax
    if not text.startswith("}", position):
        raise _BadSyntax
    value = value_of(measured or name, operator in _DEFAULTS)
    return _evaluated(value, "length" if measured else operator, arguments), position + 1


def _evaluated(value: str | None, operator: str, arguments: list[str | None]) -> str | None:
    if value is None or not operator or (value and operator in _DEFAULTS):
        return value
    known = [argument for argument in arguments if argument is not None]
    # A value that was handed down from another Kustomization can still have an expression in it.
    if len(known) < len(arguments) or "${" in value:
        return None
    result = "".join(known) if operator in _DEFAULTS else _applied(value, operator, known)
    return result if result is not None and len(result) <= MAX_VALUE else None


def _applied(value: str, operator: str, arguments: list[str]) -> str | None:
    match operator, arguments:
        case "length", _:
            return str(len(value.encode()))
        case "," | ",," | "^" | "^^", _:
            end = 1 if len(operator) == 1 else len(value)
            return (value[:end].lower() if "," in operator else value[:end].upper()) + value[end:]
        case ":", _:
            return _substring(value, arguments)
        case "/" | "//", [old, *new]:
            return value.replace(old, "".join(new), 1 if operator == "/" else -1)
        case "/#", [old, new] if value.startswith(old):
            return new + value.removeprefix(old)
        case "/%", [old, new] if value.endswith(old):
            return value.removesuffix(old) + new
        case "#" | "##", [glob]:
            return _trimmed(value, glob, longest=operator == "##")
        case "%" | "%%", [glob]:
            trimmed = _trimmed(value[::-1], glob[::-1], longest=operator == "%%")
            return trimmed and trimmed[::-1]
    return value


def _substring(value: str, arguments: list[str]) -> str | None:
    if not all(map(_NUMBER.fullmatch, arguments)):
        return value
    offset, *length = map(int, arguments)
    if length and length[0] < 0:
        return None
    return value.encode()[offset:][: length[0] if length else None].decode(errors="replace")


def _trimmed(value: str, glob: str, longest: bool) -> str | None:
    # Go's classes and escapes are not Python's.
    if "[" in glob or "]" in glob or "\\" in glob:
        return None
    ends = range(len(value), 0, -1) if longest else range(1, len(value) + 1)
    return next((value[end:] for end in ends if fnmatchcase(value[:end], glob)), value)
