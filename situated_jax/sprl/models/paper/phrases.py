"""Expansion of head words to phrases."""

import collections
from collections.abc import Collection, Sequence

from situated_jax.sprl.models.paper.data import Line
from situated_jax.sprl.preprocessing import syntax
from situated_jax.sprl.relations import Span

MODIFIERS = {"det", "amod", "compound", "nummod", "poss", "nmod", "predet", "quantmod"}

type Phrase = tuple[int, tuple[str, ...]]  # the head's index among the words, and the words
type IndicatorPhrases = dict[str, list[Phrase]]  # by the head's form, longest first


def _is_match(words: syntax.Parse, head: int, phrase: Phrase) -> bool:
    offset, forms = phrase
    start = head - offset
    return start >= 0 and forms == tuple(word.form for word in words[start : start + len(forms)])


def collect_indicators(lines: Sequence[Line]) -> IndicatorPhrases:
    """Returns the indicator phrases around each head word, such as "in front of" around "in".

    A phrase is kept if it is the indicator in at least half of its occurrences.
    """
    uses_by_head = collections.defaultdict(list)
    for line in lines:
        for span in sorted(
            {relation.indicator for relation in line.relations if relation.indicator}
        ):
            indices, head = syntax.find_words(line.words, span), syntax.find_head(line.words, span)
            phrase = head - indices[0], tuple(line.words[index].form for index in indices)
            uses_by_head[line.words[head].form].append((line.words, head, phrase))
    return {form: _select_frequent(uses) for form, uses in uses_by_head.items()}


def _select_frequent(uses: Sequence[tuple[syntax.Parse, int, Phrase]]) -> list[Phrase]:
    def count_occurrences(phrase: Phrase) -> int:
        return sum(
            _is_match(words, head, phrase) and len(labelled[1]) <= len(phrase[1])
            for words, head, labelled in uses
        )

    counts = collections.Counter(phrase for _, _, phrase in uses)
    frequent = [
        phrase for phrase, count in counts.items() if 2 * count >= count_occurrences(phrase)
    ]
    return sorted(frequent, key=lambda phrase: -len(phrase[1]))


def expand_indicator(
    words: syntax.Parse, head: int, phrases_by_head: IndicatorPhrases, arguments: Collection[int]
) -> Span:
    """Expands an indicator's head word.

    Args:
      words: The parse.
      head: The head's word index.
      phrases_by_head: A result of `collect_indicators`.
      arguments: The word indices of its arguments, which the phrase must not cover.

    Returns:
      The span of the longest matching phrase, or of the head alone.
    """
    for phrase in phrases_by_head.get(words[head].form, []):
        indices = range(head - phrase[0], head - phrase[0] + len(phrase[1]))
        if _is_match(words, head, phrase) and not any(index in indices for index in arguments):
            return words[indices[0]].span[0], words[indices[-1]].span[1]
    return words[head].span


def expand_noun_phrase(words: syntax.Parse, head: int) -> Span:
    """Returns the span of the word `head` with its preceding determiners and modifiers."""
    start = head
    for index in range(head - 1, -1, -1):
        chain = syntax.list_ancestors(words, index)
        if head not in chain:
            break
        if words[chain[chain.index(head) - 1]].dependency in MODIFIERS:
            start = index
    return words[start].span[0], words[head].span[1]
