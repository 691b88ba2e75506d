"""Generated training expressions for ordinals, comparatives, relations and negation.

Human expressions have few of these, and never describe an absent object. Generated ones are used
for training only: they are never validated or tested on.
"""

import functools
import itertools
import random
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from situated_jax.coco.words import tokenise
from situated_jax.grounding.referent import semantics
from situated_jax.grounding.referent.data import NO_REFERENT, Expression, Scene
from situated_jax.grounding.referent.semantics import ORDERING_KEYS, POSITION_KEYS, Entity

SOURCE = "generated"
GRAMMAR_PATH = Path(__file__).with_name("grammar.toml")
TEMPLATE_WORDS = ("the", "a", "an", "and", "but", "with", "it", "has")  # used by the code below
EXPRESSIONS_PER_SCENE = 3
MAX_ATTEMPTS = 200  # scenes that are tried for one construction
MIN_KEY_MARGIN = 0.03
SALIENT_LOG_AREA_RATIO = -1.4
FALSE_ACCEPTANCE_RATE = 0.12  # of descriptions that are true of no box
AMBIGUOUS_ACCEPTANCE_RATE = 0.08  # of descriptions that are true of several
UNCONTESTED_ACCEPTANCE_RATE = 0.15  # of true descriptions of a category's only box
ABSENT_CATEGORY_RATE = 0.05
RENAMING_RATE = 0.3
SMALL_SCENE_SIZE = 8
LARGE_SCENE_SIZE = 16

type _Description = tuple[str, list[Entity]]  # text with "{}" for the head noun, and its referents


class _BorderlineError(Exception):
    """The sampled description has no clear truth value in the sampled scene."""


@functools.cache
def load_grammar() -> dict[str, Any]:
    """Returns the contents of `GRAMMAR_PATH`."""
    return tomllib.loads(GRAMMAR_PATH.read_text(encoding="utf-8"))


def list_grammar_words() -> list[str]:
    """Returns the words of generated expressions other than category names, sorted."""

    def iter_words(node: Any) -> Iterator[str]:
        if isinstance(node, str):
            yield from tokenise(node)
        else:
            for child in node.values() if isinstance(node, dict) else node:
                yield from iter_words(child)

    return sorted({*iter_words(load_grammar()), *TEMPLATE_WORDS})


def generate_expressions(
    scenes: Sequence[Scene], nouns: Sequence[str], count: int, seed: int = 0
) -> list[Expression]:
    """Generates expressions about real scenes and about synthetic rows and grids.

    Args:
      scenes: Training scenes, which also supply the category names.
      nouns: Replacement category names, so that the listener generalizes to unseen categories.
      count: The number of expressions.
      seed: The random seed.

    Returns:
      Expressions whose `source` is `SOURCE`. Some have no referent.
    """
    rng = random.Random(seed)
    names = sorted({name for scene in scenes for name in scene.names})
    real_scenes = [_convert_to_entities(scene) for scene in scenes]

    def sample_scene() -> list[Entity]:
        entities = rng.choice(real_scenes) if rng.random() < 0.4 else _sample_layout(names, rng)
        size = SMALL_SCENE_SIZE if rng.random() < 0.9 else LARGE_SCENE_SIZE
        entities = rng.sample(entities, min(size, len(entities)))
        if rng.random() < RENAMING_RATE:
            new_names = {entity.name: rng.choice(nouns) for entity in entities}
            entities = [entity._replace(name=new_names[entity.name]) for entity in entities]
        return entities

    pool = [sample_scene() for _ in range(count // EXPRESSIONS_PER_SCENE + MAX_ATTEMPTS)]
    generator = _Generator(pool, [names, nouns], rng)
    expressions: list[Expression] = []
    while len(expressions) < count:
        if expression := generator.generate():
            expressions.append(expression)
    return expressions


def _convert_to_entities(scene: Scene) -> list[Entity]:
    return [
        Entity(name, x + width / 2, y + height / 2, max(width, 1e-3), max(height, 1e-3))
        for name, (x, y, width, height) in zip(scene.names, scene.boxes.tolist(), strict=True)
    ]


def _convert_to_scene(entities: Sequence[Entity]) -> Scene:
    boxes = [(x - width / 2, y - height / 2, width, height) for _, x, y, width, height in entities]
    return Scene([entity.name for entity in entities], np.array(boxes, np.float32))


def _sample_layout(names: Sequence[str], rng: random.Random) -> list[Entity]:
    """Samples a row, column, grid or scatter of one category, and a few other objects."""

    def make_entity(name: str, x: float, y: float, size: float, size_std: float) -> Entity:
        size *= rng.lognormvariate(0, size_std)
        width, height = (min(size * rng.lognormvariate(0, size_std / 2), 0.9) for _ in range(2))
        x, y = min(max(x, width / 2), 1 - width / 2), min(max(y, height / 2), 1 - height / 2)
        return Entity(name, x, y, width, height)

    def sample_positions(count: int) -> list[float]:
        return [(index + rng.uniform(0.2, 0.8)) / count for index in range(count)]

    count, level = rng.choice((1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7)), rng.uniform(0.1, 0.9)
    jitter = rng.choice((0, 0.01, 0.06))
    centers = rng.choice(
        (
            [(x, rng.gauss(level, jitter)) for x in sample_positions(count)],
            [(rng.gauss(level, jitter), y) for y in sample_positions(count)],
            [(x, y) for x in sample_positions(rng.randint(2, 3)) for y in sample_positions(2)],
            *([(rng.random(), rng.random()) for _ in range(count)] for _ in range(2)),
        )
    )
    name, size = rng.choice(names), rng.uniform(0.06, 0.15 + 0.4 / len(centers))
    size_std = rng.choice((0, 0.15, 0.3, 0.5))
    entities = [make_entity(name, x, y, size, size_std) for x, y in centers]
    for name in rng.choices(names, k=rng.choice((0, 1, 1, 2, 2, 3, 4))):
        x, y, neighbor = rng.random(), rng.random(), rng.choice(entities)
        if rng.random() < 0.4:
            x, y = rng.gauss(neighbor.x, 0.06), rng.gauss(neighbor.y, 0.1)
        entities.append(make_entity(name, x, y, rng.uniform(0.08, 0.4), 0.4))
    return entities


class _Generator:
    """Samples a construction, and then scenes until the construction is clear in one."""

    def __init__(
        self, scenes: Sequence[list[Entity]], name_lists: list[Sequence[str]], rng: random.Random
    ) -> None:
        self._scenes, self._name_lists, self._rng = scenes, name_lists, rng
        self._grammar = load_grammar()
        self._entities: list[Entity] = []
        self._candidates: list[Entity] = []

    def generate(self) -> Expression | None:
        """Returns an expression, or None if `MAX_ATTEMPTS` scenes did not suit its construction."""
        rng, describe = self._rng, self._sample_construction()
        for _ in range(MAX_ATTEMPTS):
            self._entities = rng.choice(self._scenes)
            name = rng.choice(self._entities).name
            self._candidates = [entity for entity in self._entities if entity.name == name]
            try:
                text, referents = describe()
            except _BorderlineError:
                continue
            if rng.random() < self._get_acceptance_rate(referents):
                return self._build_expression(text, referents)
        return None

    def _sample_construction(self) -> Callable[[], _Description]:
        rng, partial = self._rng, functools.partial
        ordering = rng.choice([*self._grammar["orderings"], "left", "right", "small"])
        axis = rng.choice(("left", "right") * 3 + ("top", "bottom", "large", "small"))
        relation = rng.choice([*semantics.RELATIONS, "left of", "right of", "above", "below", "on"])
        directions = rng.choices(("left of", "right of", "above", "below", "next to"), k=2)
        weights: dict[Callable[[], _Description], int] = {
            lambda: ("the {}", self._candidates): 3,
            partial(self._describe_extreme, ordering): 20,
            partial(self._describe_negated_extreme, ordering): 2,
            partial(self._describe_ordinal, axis, rng.choice((0, 1, 1, 1, 2, 2, 3, 4, 5))): 13,
            partial(self._describe_relation, relation): 32,
            partial(self._describe_converse, relation): 6,
            partial(self._describe_distance, rng.choice(("nearest", "nearest", "farthest"))): 7,
            self._describe_between: 4,
            partial(self._describe_conjunction, *directions): 4,
            partial(self._describe_restricted_extreme, axis, relation): 4,
        }
        return rng.choices(list(weights), list(weights.values()))[0]

    def _get_acceptance_rate(self, referents: Sequence[Entity]) -> float:
        if len(referents) != 1:
            return AMBIGUOUS_ACCEPTANCE_RATE if referents else FALSE_ACCEPTANCE_RATE
        return 1 if len(self._candidates) > 1 else UNCONTESTED_ACCEPTANCE_RATE

    def _build_expression(self, text: str, referents: Sequence[Entity]) -> Expression:
        rng, noun, is_present = self._rng, self._candidates[0].name, True
        if rng.random() < ABSENT_CATEGORY_RATE:
            noun, referents = rng.choice(rng.choice(self._name_lists)), []
            is_present = any(entity.name == noun for entity in self._entities)
            if is_present:
                return self._build_expression("the {}", self._candidates)
        elif len(self._candidates) == len(self._entities) and rng.random() < 0.3:
            noun = self._choose(self._grammar["pronouns"])
        text = text.replace("{}", noun)
        if rng.random() < 0.04:
            text = f"{self._choose(self._grammar['openings'])} {text}"
        if rng.random() < 0.03:
            text = f"{text} {self._choose(self._grammar['closings'])}"
        words = tokenise(text)
        if rng.random() < 0.25:
            words = [word for word in words if word != "the"]
        elif words[0] == "the" and rng.random() < 0.2:
            words[:1] = rng.choice(([], [], ["a"]))
        index = self._entities.index(rng.choice(referents)) if referents else NO_REFERENT
        return Expression(_convert_to_scene(self._entities), words, index, is_present, SOURCE)

    def _choose(self, alternatives: str) -> str:
        return self._rng.choice(alternatives.split(",")).strip()

    def _select_by_rank(
        self, entities: Sequence[Entity], key: Callable[[Entity], float], rank: int = 0
    ) -> list[Entity]:
        """Returns the entity with the `rank`-th highest key, or none if there are too few."""
        ordered = sorted(entities, key=key, reverse=True)
        keys = [key(entity) for entity in ordered[max(rank - 1, 0) : rank + 2]]
        if any(high - low < MIN_KEY_MARGIN for high, low in itertools.pairwise(keys)):
            raise _BorderlineError
        return ordered[rank : rank + 1]

    def _select_extreme(self, entities: Sequence[Entity], ordering: str) -> list[Entity]:
        if ordering == "middle":
            if len(entities) not in (3, 5) or max(abs(e.y - entities[0].y) for e in entities) > 0.3:
                raise _BorderlineError
            return self._select_by_rank(entities, ORDERING_KEYS["left"], len(entities) // 2)
        key = ORDERING_KEYS[ordering]
        if len(entities) == 1:  # without competitors, a position is relative to the image
            if ordering not in POSITION_KEYS or -0.05 < key(entities[0]) < 0.1:
                raise _BorderlineError
            return [entity for entity in entities if key(entity) > 0]
        (extreme,) = self._select_by_rank(entities, key)
        log_area_ratio = extreme.log_area - max(entity.log_area for entity in entities)
        if ordering in POSITION_KEYS and log_area_ratio < SALIENT_LOG_AREA_RATIO:
            raise _BorderlineError  # speakers may overlook a much smaller box
        return [extreme]

    def _select_true(self, values: Iterable[bool | None]) -> list[Entity]:
        """Returns the candidates whose truth value is true."""
        values = list(values)
        if None in values:
            raise _BorderlineError
        return [entity for entity, value in zip(self._candidates, values, strict=True) if value]

    def _sample_landmark(self) -> tuple[str, Entity]:
        """Samples an entity of another category, with a phrase that identifies it."""
        name = self._rng.choice(self._entities).name
        if name == self._candidates[0].name:
            raise _BorderlineError
        group = [entity for entity in self._entities if entity.name == name]
        if len(group) == 1:
            return f"{self._rng.choice(('the', 'the', 'the', 'a'))} {name}", group[0]
        if self._rng.random() < 0.6:
            raise _BorderlineError
        ordering = self._rng.choice(("left", "right", "top", "bottom", "large", "small"))
        adjective = self._choose(self._grammar["orderings"][ordering]["adjectives"])
        return f"the {adjective} {name}", self._select_extreme(group, ordering)[0]

    def _sample_constraint(self, relation: str, is_negated: bool) -> _Description:
        landmark_text, landmark = self._sample_landmark()
        values = (semantics.RELATIONS[relation](entity, landmark) for entity in self._candidates)
        matches = self._select_true(values)
        if is_negated:
            matches = [entity for entity in self._candidates if entity not in matches]
        return f"{self._choose(self._grammar['relations'][relation])} {landmark_text}", matches

    def _sample_link(self) -> str:
        return self._choose(self._grammar["links"]) if self._rng.random() < 0.35 else ""

    def _describe_extreme(self, ordering: str) -> _Description:
        referents = self._select_extreme(self._candidates, ordering)
        wording = self._grammar["orderings"][ordering]
        if "phrases" not in wording or self._rng.random() < 0.5:
            return f"the {self._choose(wording['adjectives'])} {{}}", referents
        phrase = self._choose(wording["phrases"])
        link = "" if phrase.startswith("that") else self._sample_link()
        return f"the {{}} {link} {phrase}", referents

    def _describe_negated_extreme(self, ordering: str) -> _Description:
        if len(self._candidates) != 2:
            raise _BorderlineError
        excluded = self._select_extreme(self._candidates, ordering)
        wording = self._grammar["orderings"][ordering]
        phrase = f"the {self._choose(wording['adjectives'])} one"
        if ordering in POSITION_KEYS and self._rng.random() < 0.7:
            phrase = self._choose(wording["phrases"])
        referents = [entity for entity in self._candidates if entity not in excluded]
        return f"the {{}} {self._choose(self._grammar['negations'])} {phrase}", referents

    def _describe_ordinal(self, ordering: str, rank: int) -> _Description:
        if len(self._candidates) <= rank and self._rng.random() < 0.8:
            raise _BorderlineError  # otherwise most high ordinals would have no referent
        referents = self._select_by_rank(self._candidates, ORDERING_KEYS[ordering], rank)
        wording = self._grammar["orderings"][ordering]
        ordinal = self._choose(self._grammar["ordinals"][rank])
        if "origins" not in wording or self._rng.random() < 0.2:
            return f"the {ordinal} {self._choose(wording['superlatives'])} {{}}", referents
        origin = self._choose(wording["origins"])
        if self._rng.random() < 0.65:
            return f"the {ordinal} {{}} {origin}", referents
        return f"the {{}} {self._sample_link()} {ordinal} {origin}", referents

    def _describe_relation(self, relation: str) -> _Description:
        is_negated = self._rng.random() < 0.2
        phrase, referents = self._sample_constraint(relation, is_negated)
        if is_negated:
            return f"the {{}} {self._choose(self._grammar['negations'])} {phrase}", referents
        if self._rng.random() < 0.1:
            return f"{phrase} {self._rng.choice(('', '', 'is'))} the {{}}", referents
        return f"the {{}} {self._sample_link()} {phrase}", referents

    def _describe_converse(self, relation: str) -> _Description:
        other_text, other = self._sample_landmark()
        values = (semantics.RELATIONS[relation](other, entity) for entity in self._candidates)
        phrase = self._choose(self._grammar["relations"][relation])
        texts = (
            f"the {{}} that {other_text} is {phrase}",
            f"the {{}} {other_text} is {phrase}",
            f"the {{}} with {other_text} {phrase} it",
            f"the {{}} that has {other_text} {phrase} it",
        )
        return self._rng.choice(texts), self._select_true(values)

    def _describe_distance(self, extreme: str) -> _Description:
        landmark_text, landmark = self._sample_landmark()
        sign = -1 if extreme == "nearest" else 1
        referents = self._select_by_rank(
            self._candidates, lambda entity: sign * semantics.compute_distance(entity, landmark) / 2
        )
        phrase = self._choose(self._grammar["distances"][extreme])
        if " " in phrase and self._rng.random() < 0.2:
            return f"the {phrase.replace(' ', ' {} ', 1)} {landmark_text}", referents
        return f"the {{}} {self._sample_link()} {phrase} {landmark_text}", referents

    def _describe_between(self) -> _Description:
        (first_text, first), (second_text, second) = (
            self._sample_landmark(),
            self._sample_landmark(),
        )
        if first == second:
            raise _BorderlineError
        values = (semantics.is_between(entity, first, second) for entity in self._candidates)
        phrase = self._choose(self._grammar["pair_relations"])
        return f"the {{}} {phrase} {first_text} and {second_text}", self._select_true(values)

    def _describe_conjunction(self, first_relation: str, second_relation: str) -> _Description:
        is_negated = self._rng.random() < 0.15
        first_phrase, first_matches = self._sample_constraint(first_relation, is_negated=False)
        second_phrase, second_matches = self._sample_constraint(second_relation, is_negated)
        conjunction = self._rng.choice(("and not", "but not")) if is_negated else "and"
        referents = [entity for entity in first_matches if entity in second_matches]
        return f"the {{}} {first_phrase} {conjunction} {second_phrase}", referents

    def _describe_restricted_extreme(self, ordering: str, relation: str) -> _Description:
        phrase, matches = self._sample_constraint(relation, is_negated=False)
        if len(matches) < 2:
            raise _BorderlineError
        superlative = self._choose(self._grammar["orderings"][ordering]["superlatives"])
        return f"the {superlative} {{}} {phrase}", self._select_extreme(matches, ordering)
