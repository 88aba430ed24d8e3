"""Turns a model's names, which may be any text, into C's identifiers and comments."""

from __future__ import annotations

import re
import unicodedata

#: The keywords of C and C++, and the macros that their compilers and libraries spell in lower case.
_RESERVED = re.compile(
    r"""alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|co_await
    |co_return|co_yield|compl|complex|concept|const|const_cast|consteval|constexpr|constinit
    |continue|contract_assert|decltype|default|defer|delete|do|double|dynamic_cast|else|enum|errno
    |explicit|export|extern|false|float|for|friend|goto|if|imaginary|inline|int|linux|long
    |math_errhandling|mutable|namespace|new|noexcept|noreturn|not|not_eq|nullptr|operator|or|or_eq
    |private|protected|public|register|reinterpret_cast|requires|restrict|return|short|signed|sizeof
    |static|static_assert|static_cast|stderr|stdin|stdout|struct|switch|template|this|thread_local
    |throw|true|try|typedef|typeid|typename|typeof|typeof_unqual|union|unix|unsigned|using|virtual
    |void|volatile|while|xor|xor_eq|\w*_t""",
    re.VERBOSE,
)
_LONGEST = 60


def make_word(name: str) -> str:
    """Lower-case letters, digits and single underscores. It may be empty."""
    letters = unicodedata.normalize("NFKD", name)
    letters = "".join(each for each in letters if not unicodedata.combining(each))
    return re.sub("[^a-z0-9]+", "_", letters.lower()).strip("_")[:_LONGEST].strip("_")


class Scope:
    """Gives out identifiers that differ."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def declare(self, name: str, fallback: str) -> str:
        word = make_word(name) or fallback
        if word[0].isdigit() or _RESERVED.fullmatch(word):
            word = f"{fallback}_{word}".removesuffix("_t")
        identifier, count = word, 1
        while identifier in self._taken:
            identifier = f"{word}_{(count := count + 1)}"
        self._taken.add(identifier)
        return identifier


def quote(text: str) -> str:
    """For a comment: nothing in the result ends one, starts a line or makes a trigraph."""
    escaped = text.encode("unicode_escape").decode()
    return re.sub(r"[*]|[?](?=[?])|\x7f", lambda found: f"\\x{ord(found[0]):02x}", escaped)
