"""φ_word and φ_pair: the binary features of a parse. Feature names are stored in labellers."""

import bisect
import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Int

from situated_jax.sprl.preprocessing.syntax import Parse, Word, list_ancestors

WORD_WIDTH = 52
PAIR_WIDTH = 24
MIN_COUNT = 2
NO_FEATURE = 0
NOMINAL_TAGS = {"NOUN", "PROPN", "PRON"}
_PADDING_WORD = Word("^", "^", "^", "^", "^", 0, (0, 0))


def extract_word_features(words: Parse) -> list[list[str]]:
    """Returns the names of each word's features, φ_word."""
    children = collections.defaultdict(list)
    for index, word in enumerate(words):
        if word.head != index:
            children[word.head].append(word)
    padded = [_PADDING_WORD] * 2 + words + [_PADDING_WORD] * 3
    prepositions = [index for index, word in enumerate(words) if word.part_of_speech == "ADP"]
    rows = []
    for index, word in enumerate(words):
        before2, before, _, after, after2, after3 = padded[index : index + 6]
        head = words[word.head]
        above, first = words[head.head], words[_find_first_conjunct(words, index)]
        row = [
            f"form={word.form}",
            f"lemma={word.lemma}",
            f"tag={word.tag}",
            f"kind={word.part_of_speech}",
            f"dependency={word.dependency}",
            f"dependency,kind={word.dependency},{word.part_of_speech}",
            f"head={head.lemma}",
            f"head tag={head.tag}",
            f"dependency,head={word.dependency},{head.lemma}",
            f"dependencies={word.dependency},{head.dependency}",
            f"heads={above.lemma},{head.lemma}",
            f"conjunct of={first.dependency},{words[first.head].lemma}",
            f"before={before.form}",
            f"before2={before2.form}",
            f"after={after.form}",
            f"after2={after2.form}",
            f"before tags={before2.tag},{before.tag}",
            f"after tags={after.tag},{after2.tag}",
            f"before tag={before.tag}",
            f"after tag={after.tag}",
            f"before,form={before.form},{word.form}",
            f"form,after={word.form},{after.form}",
            f"form,after2={word.form},{after2.form}",
            f"kind,after={word.part_of_speech},{after.form},{after2.form}",
            f"after3={after3.form}",
        ]
        if word.part_of_speech in NOMINAL_TAGS:
            row += _extract_preposition_features(words, index, prepositions)
        for child in reversed(children[index]):
            row += [f"child={child.dependency}", f"child={child.dependency},{child.lemma}"]
        rows.append(list(dict.fromkeys(row))[:WORD_WIDTH])
    return rows


def _extract_preposition_features(words: Parse, index: int, prepositions: list[int]) -> list[str]:
    """Returns a noun's features from the two nearest prepositions on each side."""
    split = bisect.bisect(prepositions, index)
    sides = {
        "earlier": prepositions[max(split - 2, 0) : split][::-1],
        "later": prepositions[split : split + 2],
    }
    row = [f"prepositions around={len(sides['earlier'])},{len(sides['later'])}"]
    for side, nearest in sides.items():
        for rank, other_index in enumerate(nearest):
            path = _join_without_conjuncts(_find_path(words, other_index, index))
            phrase = " ".join(word.form for word in words[other_index : other_index + 3])
            is_start = _is_clause_start(words, other_index)
            row += [
                f"{side} path={path}",
                f"{side} path,form={path},{words[other_index].form}",
                f"{side} form={rank},{words[other_index].form},{is_start}",
                f"{side} phrase={rank},{phrase}",
            ]
    return row


def _is_clause_start(words: Parse, index: int) -> bool:
    return index == 0 or words[index - 1].part_of_speech in ("PUNCT", "CCONJ")


def _join_without_conjuncts(steps: list[str]) -> str:
    return "".join(step for step in steps if "conj" not in step)


def _find_first_conjunct(words: Parse, index: int) -> int:
    """Returns the index of a in "a and b", for either conjunct."""
    return next(
        other_index
        for other_index in list_ancestors(words, index)
        if words[other_index].dependency != "conj" or words[other_index].head == other_index
    )


def _find_path(words: Parse, start: int, end: int) -> list[str]:
    up, down = list_ancestors(words, start), list_ancestors(words, end)
    shared = set(up) & set(down)
    steps = [f"↑{words[other_index].dependency}" for other_index in up if other_index not in shared]
    return (
        steps
        + [
            f"↓{words[other_index].dependency}"
            for other_index in down[::-1]
            if other_index not in shared
        ]
        if shared
        else ["apart"]
    )


def _bin_distance(distance: int) -> int:
    return distance if distance < 4 else 2 + distance.bit_length()


def extract_pair_features(words: Parse, indicator: int, argument: int, rank: int) -> list[str]:
    """Extracts the features of an indicator and an argument, φ_pair.

    Args:
      words: The parse.
      indicator: The indicator's word index.
      argument: The argument's word index.
      rank: The number of nearer candidate arguments on the same side.

    Returns:
      The feature names.
    """
    form, word = words[indicator].form, words[argument]
    side = "before" if argument < indicator else "after"
    steps = _find_path(words, indicator, argument)
    path, simplified_path = "".join(steps), _join_without_conjuncts(steps)
    between = words[min(indicator, argument) + 1 : max(indicator, argument)]
    tag_counts = collections.Counter(other.part_of_speech for other in between)
    barriers = ",".join(str(min(tag_counts[tag], 2)) for tag in ("ADP", "PUNCT", "CCONJ"))
    verbs = min(tag_counts["VERB"] + tag_counts["AUX"], 2)
    opens = _is_clause_start(words, indicator)
    last_preposition = next(
        (other.form for other in reversed(between) if other.part_of_speech == "ADP"), ""
    )
    governor = words[words[_find_first_conjunct(words, argument)].head].lemma
    return [
        f"side={side}",
        f"side,form={side},{form}",
        f"distance={side},{_bin_distance(len(between))}",
        f"rank={side},{_bin_distance(rank)}",
        f"rank,form={side},{_bin_distance(rank)},{form}",
        f"rank,opens={side},{_bin_distance(rank)},{opens}",
        f"path={path}",
        f"plain path={simplified_path}",
        f"plain path,side={simplified_path},{side}",
        f"plain path,form={simplified_path},{form}",
        f"path length={side},{_bin_distance(len(steps))}",
        f"path ends={side},{steps[0]},{steps[-1]}",
        f"barriers={side},{barriers}",
        f"prepositions={side},{min(tag_counts['ADP'], 3)},{opens}",
        f"punctuation={side},{min(tag_counts['PUNCT'], 3)},{opens}",
        f"verbs={side},{verbs},{opens}",
        f"semicolon={any(other.form in ';.' for other in between)}",
        f"side,dependency={side},{word.dependency},{opens}",
        f"forms={form},{word.lemma}",
        f"side,lemma={side},{word.lemma}",
        f"last preposition={side},{last_preposition},{min(tag_counts['ADP'], 2)}",
        f"governor={side},{governor},{_bin_distance(rank)}",
        f"kinds between={side},{' '.join(other.part_of_speech for other in between[:5])}",
        f"words between={side},{' '.join(other.form for other in between[:3])},{len(between) > 3}",
    ]


@dataclasses.dataclass(frozen=True)
class FeatureIndex:
    """Maps feature names to ids from 1. Other names get `NO_FEATURE`."""

    names: tuple[str, ...]

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> Self:
        """Indexes the features that occur at least `MIN_COUNT` times in `rows`."""
        counts = collections.Counter(name for row in rows for name in row)
        return cls(tuple(name for name, count in counts.items() if count >= MIN_COUNT))

    @functools.cached_property
    def _feature_ids(self) -> dict[str, int]:
        return {name: feature_id for feature_id, name in enumerate(self.names, start=1)}

    def encode(self, rows: Sequence[Sequence[str]], width: int) -> Int[np.ndarray, "rows width"]:
        """Returns each row's feature ids, padded to `width` with `NO_FEATURE`."""
        lengths, get_id = np.array([len(row) for row in rows], int), self._feature_ids.get
        encoded = np.full((len(rows), width), NO_FEATURE, np.int32)
        encoded[np.arange(width) < lengths[:, None]] = [
            get_id(name, NO_FEATURE) for row in rows for name in row
        ]
        return encoded
