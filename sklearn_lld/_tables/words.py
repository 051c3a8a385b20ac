"""Which common words each text holds."""

import unicodedata
from collections import Counter

from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from sklearn_lld._tables.levels import fold_case

# A word in fewer distinct texts tells too little, and might identify one.
MIN_TEXTS = 5
# Each word takes four bytes in every row.
MAX_WORDS = 500


class _Separators(dict):
    """A table for `str.translate` that puts spaces around words.

    The usual pattern, `\\w+`, cuts a word at each vowel sign of an Indic script.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicodedata.category(character)[0] not in "LMN":
            character = " "
        elif unicodedata.name(character, "").startswith("CJK"):  # Written unspaced.
            character = f" {character} "
        self[code] = character
        return character


_SEPARATORS = _Separators()


def learn_words(texts: list[str]) -> list[str]:
    """The commonest words of distinct texts, other than those that all of them hold."""
    counts = Counter(word for text in texts for word in _split(text))
    common = [(-n, word) for word, n in counts.items() if MIN_TEXTS <= n < len(texts)]
    return [word for _, word in sorted(common)[:MAX_WORDS]]


def flag_words(texts: list[str], words: list[str]) -> sparse.csr_array:
    """Whether each text holds each word; shape (n_texts, n_words)."""
    vectorizer = CountVectorizer(analyzer=_split, vocabulary=words, dtype=bool)
    return sparse.csr_array(vectorizer.transform(texts))


def _split(text: str) -> set[str]:
    return set(fold_case(text).translate(_SEPARATORS).split())
