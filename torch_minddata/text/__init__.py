"""Text transforms. Each processes a whole batch in `map`, and can also be called on one value."""

from .basic import BasicTokenizer
from .lookup import Lookup, ToNumber, ToVectors
from .normalizing import CaseFold, NormalizeForm, NormalizeUTF8, RegexReplace
from .segmenters import JiebaMode, JiebaTokenizer, SentencePieceTokenizer, SPieceTokenizerOutType
from .sequences import AddToken, Ngram, SlidingWindow, Truncate, TruncateSequencePair
from .tokenizers import RegexTokenizer, UnicodeCharTokenizer, UnicodeScriptTokenizer, WhitespaceTokenizer
from .vectors import Vectors
from .vocab import Vocab
from .wordpiece import BertTokenizer, WordpieceTokenizer

__all__ = [
    "AddToken",
    "BasicTokenizer",
    "BertTokenizer",
    "CaseFold",
    "JiebaMode",
    "JiebaTokenizer",
    "Lookup",
    "Ngram",
    "NormalizeForm",
    "NormalizeUTF8",
    "RegexReplace",
    "RegexTokenizer",
    "SPieceTokenizerOutType",
    "SentencePieceTokenizer",
    "SlidingWindow",
    "ToNumber",
    "ToVectors",
    "Truncate",
    "TruncateSequencePair",
    "UnicodeCharTokenizer",
    "UnicodeScriptTokenizer",
    "Vectors",
    "Vocab",
    "WhitespaceTokenizer",
    "WordpieceTokenizer",
]
