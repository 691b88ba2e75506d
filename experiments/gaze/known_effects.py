"""python experiments/gaze/known_effects.py DATA

The effects that `gaze analyze` finds in public recordings. DATA is described in
docs/gaze-results.md.
"""

import sys
from pathlib import Path

import pandas as pd

from situated_jax import gaze

ADULTS, TODDLERS = {"people_where": "group=adult"}, {"people_where": "group=age2"}
# The directory or file, --area, --contrast, --window, and further settings.
CASES = [
    ("ito2018_fixations.csv", "FixP", "Targ,Unr", "-800,0", {"people_where": "Lang=L1"}),
    ("verb_anticipation_50", "target", "restrictive,neutral", "word4+200,last+200", {}),
    ("verb_anticipation_webcam", "target", "restrictive,neutral", "1000,1650", {}),
    ("cohort_rhyme", "cohort,unrelated", None, "400,900", {}),
    ("cohort_webcam_100", "cohort,unrelated", None, "400,900", {}),
    ("verb_bias", "target_animal", "modifier,instrument", "last+200,last+1700", {}),
    ("negation_nothing", "target", "negative,positive", "last+300,last+2300", ADULTS),
    ("negation_nothing", "target", "negative,positive", "last+300,last+2300", TODDLERS),
    ("semantic_competitor_unnamed", "competitor,distractor1", "taxonomic", "500,1700", {}),
    ("semantic_competitor_unnamed", "competitor,distractor1", "thematic", "500,1700", {}),
    *(
        (
            "stress_suffix_spanish",
            "target,competitor",
            group,
            "0,200",
            {"people_zero": "suffix_onset"},
        )
        for group in ("native", "beginner_l2")
    ),
]


def read_inputs(path: Path, zero_column: str | None) -> tuple[Path | pd.DataFrame, Path | None]:
    """Returns the recordings and the sheet. `zero_column` is copied from the sheet."""
    if not path.is_dir():
        return path, None
    people, trials = next(path.glob("looks.csv*")), path / "trials.csv"
    if zero_column is None:
        return people, trials
    return pd.read_csv(people).merge(pd.read_csv(trials)[["trial", zero_column]]), trials


def main() -> None:
    rows = []
    for name, area, contrast, window, settings in CASES:
        if (path := Path(sys.argv[1], name)).exists():
            inputs = read_inputs(path, settings.get("people_zero"))
            result = gaze.analyze(*inputs, area=area, contrast=contrast, window=window, **settings)
            labels = {"data": f"{path.stem} {settings.get('people_where', '')}", "window": window}
            rows.append(labels | result.effects.iloc[0].to_dict())
    columns = ["data", "effect", "window", "estimate", "low", "high", "test", "divergence_ms"]
    print(pd.DataFrame(rows)[columns].to_markdown(index=False, floatfmt=".3f"))


if __name__ == "__main__":
    main()
