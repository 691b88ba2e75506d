"""A recursive-descent parser from chunked tokens to a syntax tree.

The tree's inner nodes are `logic`'s connectives. Its leaves are `Clause` and `Predication`.
Every token is consumed by a rule, or recorded as unchecked or unknown.
"""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from situated_jax.layout.chunking import OTHER
from situated_jax.layout.logic import (
    BETWEEN,
    TRUE,
    UNKNOWN_PREDICATE,
    Not,
    NounPhrase,
    Or,
    Quantifier,
    UnanswerableError,
    conjoin,
)
from situated_jax.layout.nouns import get_word_set
from situated_jax.layout.tagging import Tag, Token, is_manner_verb
from situated_jax.sprl.predicates import get_predicate

type Node = Any

# A trajector can be in these relations to several landmarks at once.
_DISTRIBUTIVE_GROUPS = ("left and right", "depth", "distance", "other")
_UNCHECKED_GROUPS = ("orientation", "action")
_REGION_PREDICATES = {"left": "left of", "right": "right of"}

# Lookahead patterns over the tags, each of which is followed by a space.
_CONNECTIVE = "(COMMA )?((AND|OR) )?"
_AUXILIARY = "((BE|RELATIVE|MANNER|ADJECTIVE|PARTICLE|NOT|THERE) )"
_PREDICATE_START = (
    "(BE|RELATIVE|MANNER|ADJECTIVE|PARTICLE|NOT|NEITHER|PREDICATE|VERB|REGION|SIDE|HAVE|WITHOUT"
    "|PREPOSITION|UNKNOWN|OF) "
)
_HEAD = "(PREDICATE|REGION|SIDE|HAVE|WITHOUT|PREPOSITION|OF|GENITIVE) "
_INVERTED_CLAUSE = (
    "(PREDICATE (NOUN|PRONOUN)|REGION) ((COMMA )?(THERE )?(BE|MANNER) (MANNER )?|COMMA )NOUN "
)
_BACK_REFERENCE = f"NOUN {_AUXILIARY}*(PREDICATE|VERB) (PRONOUN|(?!NOUN|PREDICATE))"


class Mention(NamedTuple):
    """An occurrence of a noun phrase or pronoun."""

    variable: int
    restriction: Node = TRUE


class Predication(NamedTuple):
    """A predicate that applies to the enclosing clause's subject."""

    predicate: str
    landmarks: tuple[Mention, ...] = ()


class Clause(NamedTuple):
    subject: Mention
    predicate: Node = TRUE


class Parser:
    """Parses one reading of a text.

    Args:
      tokens: The output of `chunk_tokens`.
      choices: For the first ambiguities in order, whether to take the less likely alternative.
      skip_scenery: Record "in a kitchen" and "wearing a hat" as unchecked, without a variable.

    Attributes:
      noun_phrases: The description of each variable.
      unchecked: Words that boxes cannot verify.
      unknown: Words that were not understood.
      ambiguous: The word at each ambiguity.
    """

    def __init__(
        self, tokens: Sequence[Token], choices: Sequence[bool], skip_scenery: bool
    ) -> None:
        self.noun_phrases: list[NounPhrase] = []
        self.unchecked: list[str] = []
        self.unknown: list[str] = []
        self.ambiguous: list[str] = []
        self._tokens = tokens
        self._choices = choices
        self._skip_scenery = skip_scenery
        self._tags = "".join(f"{token.tag} " for token in tokens)
        self._index = 0
        self._offset = 0  # of the next token in `_tags`
        self._subjects: list[int] = []
        self._previous_predicate: Node = None

    def parse_text(self) -> Node:
        """Returns the conjunction of the text's sentences.

        Raises:
          UnanswerableError: The text has a word or construction that the form cannot express.
        """
        for token in self._tokens:
            if token.tag == Tag.UNSUPPORTED:
                _reject_word(token.text)
        sentences = []
        while self._index < len(self._tokens):
            sentences.append(self._parse_sentence())
            self._advance()
        return conjoin(sentences)

    def _peek(self, distance: int = 0) -> Token:
        return self._tokens[min(self._index + distance, len(self._tokens) - 1)]

    def _advance(self) -> Token:
        token = self._peek()
        self._index += 1
        self._offset += len(token.tag) + 1
        return token

    def _accept(self, *tags: Tag) -> Token | None:
        return self._advance() if self._peek().tag in tags else None

    def _match(self, pattern: str) -> re.Match[str] | None:
        return _compile_pattern(pattern).match(self._tags, self._offset)

    def _choose_alternative(self, word: str) -> bool:
        self.ambiguous.append(word)
        index = len(self.ambiguous) - 1
        return index < len(self._choices) and self._choices[index]

    def _parse_connective(self) -> Tag | None:
        self._accept(Tag.COMMA)
        token = self._accept(Tag.AND, Tag.OR)
        return token.tag if token else None

    def _parse_sentence(self) -> Node:
        clauses: list[Node] = []
        connectives: set[Tag | None] = set()
        while self._peek().tag != Tag.STOP:
            start = self._index
            connective = self._parse_connective()
            if (clause := self._parse_clause(is_coordinated=bool(clauses))) is not None:
                connectives |= {connective} if clauses else set()
                clauses.append(clause)
            elif self._index == start:
                self._skip_token()
        return _coordinate(clauses, connectives)

    def _skip_token(self) -> None:
        token = self._advance()
        if token.tag in (Tag.NOT, Tag.NEITHER, Tag.WITHOUT):
            _reject_word(token.text)
        (self.unchecked if token.tag == Tag.ADJECTIVE else self.unknown).append(token.text)

    def _parse_clause(self, is_coordinated: bool) -> Node | None:
        if self._accept(Tag.FALSE_THAT):
            return Not(self._parse_sentence())
        if self._match("SO_IS NOUN ") and self._previous_predicate is not None:
            self._advance()
            return Clause(self._parse_mention(), self._previous_predicate)
        if is_coordinated and self._peek().tag == Tag.NOUN == self._peek(-1).tag:
            if self._peek().value.quantifier == Quantifier.COUNT:  # "a cat 5 cm from a dog"
                _reject_word(self._peek().text)
            self.unknown.append(self._peek().text)
        is_inverted = self._match(_INVERTED_CLAUSE)
        fronted = self._parse_fronted_predicate() if is_inverted else TRUE
        while self._match("(BE|THERE|COMMA|MANNER) " if is_inverted else "(BE|THERE) "):
            if (token := self._advance()).tag == Tag.MANNER:
                self.unchecked.append(token.text)
        is_negated = self._match("NOT NOUN ") and self._advance()
        if not self._match("(NEITHER )?(NOUN|PRONOUN) "):
            return None
        clause = self._parse_subjects_and_predicate(fronted, is_coordinated)
        return Not(clause) if is_negated else clause

    def _parse_fronted_predicate(self) -> Node:
        """Parses the start of "left of the dog is a cat"."""
        token = self._advance()
        if token.tag == Tag.REGION:
            return conjoin(map(Predication, token.value))
        if self._skip_scenery_noun(token, token.value):
            return TRUE
        return self._build_predication(token.value, [self._parse_mention(predicate=token.value)])

    def _parse_subjects_and_predicate(self, fronted: Node, is_coordinated: bool) -> Node:
        subjects, negated_indices, connectives = self._parse_subjects()
        variable = subjects[-1].variable
        starts_relative = self._match("(COMMA )?RELATIVE ")
        modifiers = self._parse_modifiers(variable, stop_at_finite_verb=True)
        if self._is_at_finite_verb():
            self._accept(Tag.COMMA)
            is_plural = len(subjects) > 1 or self.noun_phrases[variable].is_plural
            if self._peek().text in ("are", "were") and is_coordinated and not is_plural:
                _reject_word(self._peek().text)  # its subject began in the previous clause
            subjects[-1] = self._restrict(subjects[-1], modifiers)
            predicate = self._parse_main_predicate(variable)
        elif starts_relative:
            subjects[-1], predicate = self._restrict(subjects[-1], modifiers), TRUE
        else:
            predicate = modifiers
        self._previous_predicate = predicate = conjoin([fronted, predicate])
        clauses = [
            _negate_clause(Clause(subject, predicate))
            if index in negated_indices
            else Clause(subject, predicate)
            for index, subject in enumerate(subjects)
        ]
        return _coordinate(clauses, connectives)

    def _parse_subjects(self) -> tuple[list[Mention], set[int], set[Tag | None]]:
        """Returns the subjects, the indices of the negated ones, and the connectives."""
        is_neither = self._accept(Tag.NEITHER)
        self._subjects = []
        subjects, negated_indices, connectives = [self._parse_mention()], set(), set()
        first = self.noun_phrases[subjects[0].variable]
        while self._match("(COMMA (AND |OR )?|AND |OR )(NOT )?NOUN "):
            connective = self._parse_connective()
            if self._accept(Tag.NOT):
                negated_indices.add(len(subjects))
            # In "no cats or dogs" and "all cats and dogs", the determiner covers both nouns.
            is_shared = first.quantifier in (Quantifier.NONE, Quantifier.ALL)
            if is_shared and not self._peek().value.has_determiner:
                subjects.append(self._parse_mention(quantifier=first.quantifier))
            else:
                subjects.append(self._parse_mention(excluded=[s.variable for s in subjects]))
                connectives.add(connective)
        if is_neither:
            negated_indices, connectives = set(range(len(subjects))), set()
        if len(subjects) == 1 and self._match(f"{_AUXILIARY}*(PREDICATE|VERB) RECIPROCAL "):
            subjects = self._split_pair(subjects[0])
        self._subjects = [subject.variable for subject in subjects]
        return subjects, negated_indices, connectives

    def _parse_main_predicate(self, subject: int) -> Node:
        ellipsis = self._match("BE (NOT )?(STOP|COMMA|AND) ")  # "but the dog is not"
        if ellipsis and self._previous_predicate not in (None, TRUE):
            self._advance()
            return (
                Not(self._previous_predicate) if self._accept(Tag.NOT) else self._previous_predicate
            )
        return self._parse_modifiers(subject, stop_at_finite_verb=False)

    def _is_at_finite_verb(self) -> bool:
        token = self._peek(1 if self._peek().tag == Tag.COMMA else 0)
        if token.tag in (Tag.MANNER, Tag.VERB, Tag.HAVE):
            return not token.text.split()[0].endswith(("ing", "ed"))
        return token.tag == Tag.BE

    def _parse_modifiers(self, subject: int, stop_at_finite_verb: bool) -> Node:
        operands: list[Node] = []
        connectives: set[Tag | None] = set()
        while self._match(f"{_CONNECTIVE}{_PREDICATE_START}|GENITIVE NOUN "):
            if stop_at_finite_verb and self._is_at_finite_verb():
                break
            if self._match(f"(COMMA (AND |OR )?|AND |OR ){_INVERTED_CLAUSE}"):
                break
            connective = self._parse_connective()
            connectives |= {connective} if operands else set()
            operands.append(self._parse_modifier(subject))
        if Tag.OR in connectives and isinstance(operands[0], Not):  # "not on X or under Y"
            if any(isinstance(operand, Not) for operand in operands[1:]):
                _reject_word("or")
            return Not(_coordinate([operands[0].operand, *operands[1:]], connectives))
        if Tag.OR in connectives and TRUE in operands:
            _reject_word("or")
        return _coordinate(operands, connectives)

    def _parse_modifier(self, subject: int, owner: int | None = None) -> Node:
        """Parses one predicate with its auxiliaries, negation and landmarks."""
        negations: list[Token] = []
        has_content = False
        while self._match(f"{_AUXILIARY}|NEITHER |UNKNOWN |VERB ") and not self._is_at_head():
            if has_content and self._peek().tag == Tag.BE:  # "the cat that is asleep is ..."
                break
            follows_verb = self._peek(-1).tag == Tag.MANNER
            token = self._advance()
            has_content |= token.tag in (Tag.MANNER, Tag.ADJECTIVE, Tag.VERB)
            is_particle = token.tag == Tag.PARTICLE and follows_verb  # "lying down"
            if token.tag == Tag.BE and self._peek().tag == Tag.NOUN:  # "is a dog", "is 3 feet"
                _reject_word(f"{token.text} {self._peek().text}")
            if token.tag == Tag.ADJECTIVE and negations:
                _reject_word(f"{negations[-1].text} {token.text}")
            if token.tag in (Tag.NOT, Tag.NEITHER):
                negations.append(token)
            elif token.tag in (Tag.MANNER, Tag.ADJECTIVE) or is_particle or _is_action_verb(token):
                self.unchecked.append(token.text)
            elif token.tag in (Tag.UNKNOWN, Tag.PARTICLE, Tag.VERB):
                self.unknown.append(token.text)
        node = self._parse_predicate(subject, owner, is_negated=bool(negations))
        for token in negations:
            if node == TRUE:  # "the cat is not red"
                _reject_word(token.text)
            node = Not(node)
        return node

    def _is_at_head(self) -> bool:
        """Tests for a verb or an unlisted word that has an object."""
        has_object = self._match("(VERB|UNKNOWN|MANNER|PARTICLE) (NOUN|PRONOUN|RECIPROCAL) ")
        return has_object is not None

    def _parse_predicate(self, subject: int, owner: int | None, is_negated: bool) -> Node:
        if self._match("(REGION|SIDE) ") and not self._shares_landmark():
            token = self._advance()
            if token.tag == Tag.SIDE:
                _reject_word(token.text)
            return conjoin(map(Predication, token.value))
        is_possession = self._peek().tag == Tag.HAVE or self._peek().text == "with"
        if is_possession and self._match(f"\\w+ {_BACK_REFERENCE}"):
            return self._parse_possessions(subject)
        if not (self._is_at_head() or self._match(_HEAD)):
            return TRUE
        heads, connectives = [self._peek()], set()
        while self._shares_landmark():  # "above and to the left of"
            self._advance()
            connectives.add(self._parse_connective())
            heads.append(self._peek())
        self._advance()
        names = [_get_predicate_name(head) for head in heads]
        if self._peek().tag == Tag.RECIPROCAL:
            return self._parse_reciprocal(names[0] if len(names) == 1 else UNKNOWN_PREDICATE)
        is_existential = self.noun_phrases[subject].quantifier not in (
            Quantifier.NONE,
            Quantifier.ALL,
        )
        if is_existential and not is_negated and self._skip_scenery_noun(heads[0], names[0]):
            return TRUE
        for head, name in zip(heads, names, strict=True):
            if name == UNKNOWN_PREDICATE or head.tag in (Tag.OF, Tag.GENITIVE):
                self.unknown.append(head.text)
            elif get_predicate(name).group in _UNCHECKED_GROUPS:
                self.unchecked.append(head.text)
        if self._match("(NOUN|PRONOUN) "):
            landmarks, landmark_connectives = self._parse_landmarks(
                heads[0], names[0], subject, owner
            )
        elif owner is not None:  # "with a cat on top"
            landmarks, landmark_connectives = [Mention(owner)], set()
        else:
            self.unknown.append(heads[-1].text)
            return TRUE
        predications = [self._build_predication(n, landmarks, landmark_connectives) for n in names]
        return _coordinate(predications, connectives)

    def _shares_landmark(self) -> bool:
        """Tests for "above or below the dog" and "to the left or right of the dog"."""
        match = self._match("(PREDICATE|REGION|SIDE) (AND|OR) PREDICATE ")
        token = self._peek()
        if not match or token.tag == Tag.PREDICATE:
            return bool(match)
        is_relative = match[2] == Tag.OR or token.tag == Tag.SIDE or token.text.startswith("to ")
        return is_relative and token.value in (("left",), ("right",))

    def _skip_scenery_noun(self, head: Token, predicate: str) -> bool:
        token = self._peek()
        if not (self._skip_scenery and self._match("NOUN (?!OF|GENITIVE)")):
            return False
        words = {token.value.lemma, token.text.split()[-1]}
        is_scenery = words & get_word_set("settings") and predicate in ("in", "on")
        is_attire = words & get_word_set("attire") and predicate in ("in", "with", "wearing")
        is_absent = token.value.quantifier == Quantifier.NONE
        if token.value.categories or is_absent or not (is_scenery or is_attire):
            return False
        self.unchecked += [head.text, self._advance().text]
        return True

    def _parse_possessions(self, owner: int) -> Node:
        """Parses "has a cat to its left and a dog behind it"."""
        clauses: list[Node] = []
        connectives: set[Tag | None] = set()
        self._advance()
        while not clauses or self._match(f"(COMMA (AND |OR )?|AND |OR ){_BACK_REFERENCE}"):
            connectives.add(self._parse_connective())
            mention = self._parse_mention(excluded=[owner])
            clauses.append(Clause(mention, self._parse_modifier(mention.variable, owner)))
        return _coordinate(clauses, connectives)

    def _parse_reciprocal(self, predicate: str) -> Node:
        token = self._advance()
        if len(self._subjects) != 2 or get_predicate(predicate).converse != predicate:
            _reject_word(token.text)
        first, second = map(Mention, self._subjects)
        return Clause(first, Predication(predicate, (second,)))

    def _parse_landmarks(
        self, head: Token, predicate: str, subject: int, owner: int | None
    ) -> tuple[list[Mention], set[Tag | None]]:
        landmarks: list[Mention] = []
        connectives: set[Tag | None] = set()
        while not landmarks or self._continues_landmarks(predicate, landmarks):
            connectives.add(self._parse_connective())
            if owner is not None and self._accept(Tag.PRONOUN):
                landmarks.append(Mention(owner))
                continue
            mention = self._parse_mention(
                excluded=[subject, *(landmark.variable for landmark in landmarks)],
                quantifier=Quantifier.NONE if head.tag == Tag.WITHOUT else None,
                predicate=predicate,
            )
            phrases = self.noun_phrases[subject], self.noun_phrases[mention.variable]
            is_cumulative = all(p.is_plural for p in phrases) and phrases[1].minimum > 1
            if is_cumulative and not _is_distributive(predicate):  # "three cats on two beds"
                _reject_word(phrases[1].name)
            while self._modifies_landmark(predicate):
                self._accept(Tag.COMMA)
                mention = self._restrict(mention, self._parse_modifier(mention.variable))
            landmarks.append(mention)
        return landmarks, set() if head.tag == Tag.WITHOUT else connectives

    def _continues_landmarks(self, predicate: str, landmarks: Sequence[Mention]) -> bool:
        """Tests whether "and a horse" is another landmark, rather than the start of a clause."""
        if predicate == BETWEEN:
            return len(landmarks) == 1 and bool(self._match("AND (NOUN|PRONOUN) "))
        match = self._match("(COMMA NOUN )*(AND|OR) NOUN (?=STOP|COMMA|AND|OR)")
        if not match:
            return False
        token = self._peek(1)
        if match[2] == Tag.OR or token.value.quantifier == Quantifier.DEFINITE:
            return True
        if token.value.quantifier == Quantifier.NONE or not _is_distributive(predicate):
            return predicate == "with"
        has_verb = any(word.tag in (Tag.BE, Tag.MANNER) for word in self._tokens[: self._index])
        return has_verb != self._choose_alternative(f"and {token.text}")

    def _modifies_landmark(self, predicate: str) -> bool:
        """Tests whether the next modifier attaches to the landmark, rather than to the subject."""
        if self._match("(COMMA )?RELATIVE |OF NOUN |GENITIVE NOUN "):
            return True
        if self._is_at_finite_verb():
            return False
        match = self._match("(MANNER |PARTICLE )*(PREDICATE|VERB|REGION) ")
        if not match:
            return False
        # The landmark is the more likely host in "on a rug on a bed" and "with a dog lying on it".
        is_stacked = predicate in ("on", "on top of") and self._peek().value == "on"
        is_small_clause = predicate == "with" and self._peek().tag == Tag.MANNER
        return (is_stacked or is_small_clause) != self._choose_alternative(self._peek().text)

    def _build_predication(
        self, predicate: str, landmarks: list[Mention], connectives: set[Tag | None] | None = None
    ) -> Node:
        if predicate == BETWEEN:
            pair = self._split_pair(landmarks[0]) if len(landmarks) == 1 else landmarks
            if len(pair) != 2:
                _reject_word(BETWEEN)
            return Predication(BETWEEN, tuple(pair))
        predications = [Predication(predicate, (landmark,)) for landmark in landmarks]
        return _coordinate(predications, connectives or set())

    def _split_pair(self, mention: Mention) -> list[Mention]:
        """Replaces "two cats" or "the cats" by two singular variables."""
        phrase = self.noun_phrases[mention.variable]
        if not phrase.is_plural or phrase.minimum > 2 or phrase.quantifier == Quantifier.NONE:
            return [mention]
        singular = dataclasses.replace(
            phrase, quantifier=Quantifier.SOME, is_plural=False, minimum=1, maximum=None
        )
        self.noun_phrases += [singular, singular]
        count = len(self.noun_phrases)
        return [mention._replace(variable=variable) for variable in (count - 2, count - 1)]

    def _restrict(self, mention: Mention, restriction: Node) -> Mention:
        phrase = self.noun_phrases[mention.variable]
        if restriction != TRUE and any(name.endswith(("most", "est")) for name in phrase.positions):
            _reject_word(phrase.name)  # the restriction would change the comparison class
        return mention._replace(restriction=conjoin([mention.restriction, restriction]))

    def _parse_mention(
        self,
        excluded: Sequence[int] = (),
        quantifier: Quantifier | None = None,
        predicate: str | None = None,
    ) -> Mention:
        """Parses a noun phrase or pronoun, and resolves it to an earlier variable if anaphoric.

        Args:
          excluded: Variables that it cannot refer to.
          quantifier: Replaces that of the noun phrase.
          predicate: The predicate of which it is a landmark, or None for a subject.
        """
        token = self._advance()
        if token.tag == Tag.PRONOUN:
            return self._refer_back(self._resolve_pronoun(token.text, excluded))
        phrase = token.value
        self.unchecked += [word for word in phrase.attributes if word != OTHER]
        if phrase.quantifier == Quantifier.DEFINITE and OTHER not in phrase.attributes:
            for variable in self._list_antecedents(phrase.is_plural, excluded):
                antecedent = self.noun_phrases[variable]
                if phrase.subsumes(antecedent) and set(phrase.positions) <= set(
                    antecedent.positions
                ):
                    return self._refer_back(variable)
        self.noun_phrases.append(_resolve_quantifier(phrase, quantifier, predicate))
        return Mention(len(self.noun_phrases) - 1, conjoin(map(Predication, phrase.positions)))

    def _refer_back(self, variable: int) -> Mention:
        """Gives an indefinite antecedent wide scope: "two cats on a bed and a dog under it"."""
        phrase = self.noun_phrases[variable]
        if phrase.quantifier == Quantifier.SOME:
            definite = dataclasses.replace(phrase, quantifier=Quantifier.DEFINITE)
            self.noun_phrases[variable] = definite
        return Mention(variable)

    def _list_antecedents(self, is_plural: bool, excluded: Sequence[int]) -> list[int]:
        """Returns the variables that an anaphor can refer to, the most recent first."""
        return [
            variable
            for variable, phrase in reversed(list(enumerate(self.noun_phrases)))
            if variable not in excluded
            and phrase.is_plural == is_plural
            and phrase.quantifier != Quantifier.NONE
        ]

    def _resolve_pronoun(self, pronoun: str, excluded: Sequence[int]) -> int:
        antecedents = self._list_antecedents(pronoun in ("they", "them"), excluded)
        if not antecedents:
            _reject_word(pronoun)
        while len(antecedents) > 1 and self._choose_alternative(pronoun):
            antecedents.pop(0)
        return antecedents[0]


_compile_pattern = functools.cache(re.compile)


def _reject_word(word: str) -> NoReturn:
    raise UnanswerableError(f"{word!r} was not understood")


def _coordinate(operands: Sequence[Node], connectives: set[Tag | None]) -> Node:
    if connectives >= {Tag.AND, Tag.OR}:
        raise UnanswerableError("the precedence of 'and' and 'or' is ambiguous")
    return Or(tuple(operands)) if Tag.OR in connectives and len(operands) > 1 else conjoin(operands)


def _negate_clause(clause: Clause) -> Node:
    if clause.predicate == TRUE:
        return Not(clause)
    return clause._replace(predicate=Not(clause.predicate))


def _get_predicate_name(head: Token) -> str:
    if head.tag in (Tag.REGION, Tag.SIDE):
        return _REGION_PREDICATES[head.value[0]]
    if head.tag in (Tag.HAVE, Tag.WITHOUT, Tag.GENITIVE):
        return "with"
    return "part of" if head.tag == Tag.OF else head.value or UNKNOWN_PREDICATE


def _is_action_verb(token: Token) -> bool:
    is_verb = token.tag == Tag.VERB
    return is_verb and (is_manner_verb(token.text) or get_predicate(token.value).group == "action")


def _is_distributive(predicate: str) -> bool:
    entry = get_predicate(predicate)
    return entry.group in _DISTRIBUTIVE_GROUPS or predicate in ("above", "below", "under")


def _resolve_quantifier(
    phrase: NounPhrase, override: Quantifier | None, predicate: str | None
) -> NounPhrase:
    """Gives plurals without a numeral their meaning: "cats" is two or more, "the cats" is all."""
    if override:
        return dataclasses.replace(phrase, quantifier=override)
    if not phrase.is_plural:
        return phrase
    if phrase.quantifier == Quantifier.DEFINITE:
        is_universal = predicate is None or _is_distributive(predicate)
        quantifier = Quantifier.ALL if is_universal else Quantifier.SOME
        return dataclasses.replace(phrase, quantifier=quantifier)
    if phrase.quantifier == Quantifier.SOME and predicate is None and not phrase.has_determiner:
        return dataclasses.replace(phrase, quantifier=Quantifier.COUNT, minimum=2)
    return phrase
