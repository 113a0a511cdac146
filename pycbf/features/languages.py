"""What differs between languages: stop words, stems and word boundaries."""

from collections.abc import Callable
from functools import cache

import Stemmer
import stop_words

from pycbf.errors import CbfError
from pycbf.extras import need

# The stop-words package's English list has 1,300 words, among them "computer", "home" and "world".
_ENGLISH = """
    a about above after again against all also although am among an and another any are aren as at be because
    been before being below between both but by can cannot could couldn did didn do does doesn doing don down
    during each either else etc even ever every few for from had hadn has hasn have haven having he her here
    hers herself him himself his how however i if in into is isn it its itself just ll many may me might more
    most much must my myself neither no nor not now of off on once only onto or other our ours ourselves out
    over own per re s same shall she should shouldn since so some still such t than that the their theirs them
    themselves then there these they this those though through thus to too toward towards under until up upon
    us ve very via was wasn we were weren what when where whether which while who whom whose why will with
    within without would wouldn yet you your yours yourself
"""


def common_words(language: str) -> list[str]:
    if language in ("any", "english"):
        return _ENGLISH.split()
    return stop_words.get_stop_words(language) if language in stop_words.AVAILABLE_LANGUAGES else []


def stemmer(language: str) -> Callable[[list[str]], list[str]]:
    """English stands in where Snowball has no stemmer: it leaves other scripts alone."""
    algorithm = language if language in Stemmer.algorithms() else "english"
    stem_words: Callable[[list[str]], list[str]] = Stemmer.Stemmer(algorithm, 0).stemWords
    return stem_words


@cache
def segmenter(language: str) -> Callable[[str], list[str]]:
    """A function from a run of letters to its words."""
    if language == "chinese":
        jieba = need("rjieba", "chinese")
        return lambda run: list(jieba.cut(run))
    if language == "japanese":
        need("sudachidict_core", "japanese")
        sudachi = need("sudachipy", "japanese").Dictionary()
        # Its tokenizer serves one thread, and is quick to make.
        return lambda run: [word.dictionary_form() for word in sudachi.create().tokenize(run)]
    if language == "korean":
        kiwi = need("kiwipiepy", "korean").Kiwi()
        return lambda run: [word.form for word in kiwi.tokenize(run) if word.tag[0] not in "JE"]
    raise CbfError(
        f'there is no segmenter for the language "{language}"',
        'Set "language" to japanese, chinese or korean, or leave "segment" out.',
    )
