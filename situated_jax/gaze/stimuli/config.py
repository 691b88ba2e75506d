"""The settings that control how a trial table is read. Times are in milliseconds."""

import dataclasses
import re

from situated_jax.errors import InputError
from situated_jax.settings import Settings, setting

ENGLISH = "en"
ONSETS_HELP = (
    "Assigns each onset column to a word, by a column, a word's number or none: "
    "NounOnset=Target,Onset2=4,PictureOnset=none."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SheetConfig(Settings):
    """How to read a trial table."""

    columns: str | None = setting(
        None,
        "Assigns roles to columns: sentence=Text,condition=VerbType,item=Set,target=Pic1. "
        "A+B combines columns, and ignore=A leaves one unused.",
        several=True,
    )
    template: str | None = setting(
        None, 'Builds each sentence from columns: "Click on the {Target}".', sweepable=False
    )
    names: str | None = setting(
        None,
        "A table with the spoken name of each image, in columns file and name.",
        sweepable=False,
    )
    textgrids: str | None = setting(
        None, "A directory of Praat TextGrids with the words' times.", sweepable=False
    )
    language: str | None = setting(
        None, "The sentences' language code, such as de. Required unless it is English."
    )
    screen: str | None = setting(
        None, "The screen's width and height in the units of `boxes`: 1680,1050.", several=True
    )
    areas: str | None = setting(
        None,
        "The columns that name areas of interest; by default all that name objects.",
        several=True,
    )
    onsets: str | None = setting(None, ONSETS_HELP, several=True)
    word_ms: int = setting(
        400, "The assumed duration of a word that has no measured one.", within=(1, 10_000)
    )
    zero: str | None = setting(
        None,
        "The word at whose onset time is 0: a column such as Verb or NounOnset, a word, or its "
        "number (-1 is the last, and 0 keeps the table's clock). By default the first.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.parse_screen()
        self.parse_language()

    def parse_screen(self) -> tuple[int, int] | None:
        """Returns the width and height of `screen`, if it is set."""
        if self.screen is None:
            return None
        if not (match := re.fullmatch(r"([1-9]\d{0,4})\s*[,xX×]\s*([1-9]\d{0,4})", self.screen)):
            raise InputError(f"--screen={self.screen}: expected a width and a height: 1680,1050")
        return int(match[1]), int(match[2])

    def parse_language(self) -> str:
        """Returns the primary subtag of `language`, such as "en" for en-GB."""
        language = (self.language or ENGLISH).lower()
        if not (match := re.fullmatch(r"([a-z]{2})([-_][a-z\d]{2,8})*", language)):
            raise InputError(f"--language={self.language}: expected a two-letter code, such as de")
        return match[1]
