"""English word lists for converting the corpora to one span convention."""

import re

DIRECTION = (
    r"(?:(?:north|south|east|west)(?:-?(?:north|south|east|west))*|[ns]?[ns][ew]"
    r"|left|right|upstream|downstream|away|far|close|closest|next)"
)
DETERMINERS = frozenset((
    "a", "an", "the", "my", "our", "your", "his", "her", "their", "its", "this", "these", "those",
))  # fmt: skip
CONJUNCTIONS = frozenset(("and", "or", "&", ","))
# Words that begin a modifier after a phrase's head, as in "the road to Lima" or "a hut that leaks".
POSTMODIFIER_STARTS = frozenset((
    "of", "in", "on", "at", "to", "from", "with", "without", "for", "by", "near", "between",
    "behind", "under", "over", "above", "below", "along", "across", "around", "through", "into",
    "towards", "toward", "via", "that", "which", "who", "where", "whose", "(",
))  # fmt: skip
NEGATION = re.compile(
    r"n['’´]t\b|\b(?:not?|never|none|nothing|nobody|nowhere|neither|nor|without|cannot|hardly"
    r"|(?:do|did|is|was|ca|wo|does)nt|instead|rather|unable|impossible|(?:fail|refus)\w+)\b",
    re.IGNORECASE,
)

# The role of the location that follows each motion signal.
SIGNAL_ROLES = (
    dict.fromkeys(("from", "out of", "off"), "source")
    | dict.fromkeys(("to", "into", "onto", "upto", "towards", "toward", "until"), "goal")
    | dict.fromkeys(("through", "along", "across", "via", "over", "past", "around"), "path")
)
# The same, for words that are signals only at the start of a path phrase.
OPENING_SIGNAL_ROLES = dict.fromkeys(("at", "in", "for", "inside"), "goal") | dict.fromkeys(
    ("on", "by", "up", "down", "round", "between", "under"), "path"
)
PARTICLES = frozenset(
    ("back", "up", "down", "out", "off", "on", "away", "in", "over", "ahead", "forward", "for")
)
# Verbs whose object is a source or a path. The object of any other verb is a goal.
OBJECT_ROLES = {
    "source": re.compile(r"leav|left|depart|exit|quit", re.IGNORECASE),
    "path": re.compile(
        r"cross|(?:by)?pass|follow|tak|took|climb|[ad]e?scend|us[ei]|travers|cover|overt|ma[dk]",
        re.IGNORECASE,
    ),
}
