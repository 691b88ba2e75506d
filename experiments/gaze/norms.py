"""python experiments/gaze/norms.py DATA

The listener's expectation against people's judgements: DTFit's pairs, and Peelle's cloze norms.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from situated_jax.gaze.config import LANGUAGE_MODEL
from situated_jax.gaze.listener import expectation, language
from situated_jax.gaze.stimuli.words import PREVERBAL_WORDS, ObjectName, tokenize_words

MEASURES = ["score", "log_probability", "no_context"]
MIN_CLOZE = 0.02


def score_words(table: pd.DataFrame) -> pd.DataFrame:
    """Adds the `MEASURES` of each `word` of `table` after its `context`."""
    queries = {}
    for index, context, word in table[["context", "word"]].itertuples():
        names = [ObjectName(tokenize_words(word), ())]
        queries["score", index] = expectation.build_name_query(tokenize_words(context), names)
        prompts = {"log_probability": context, "no_context": expectation.NEUTRAL_CONTEXTS[0]}
        for measure, prompt in prompts.items():
            queries[measure, index] = expectation.Query([prompt, f"{prompt} {word}"], np.diff)
    results = expectation.run_queries(language.load_language_model(LANGUAGE_MODEL), queries)
    return table.join(pd.Series(results).map(np.ndarray.item).unstack(0))


def main(data_directory: Path) -> None:
    """Prints both comparisons for the norms in `data_directory`."""
    pairs = score_words(pd.read_csv(data_directory / "norms" / "thematic_fit.csv"))
    pairs = pairs.set_index(["typical", "pair"])[MEASURES]
    print(f"DTFit, the typical word preferred in {len(pairs) // 2} pairs:")
    print((pairs.loc[1] > pairs.loc[0]).mean().round(3).to_string())

    cloze = pd.read_csv(data_directory / "norms" / "cloze.csv.gz", keep_default_na=False)
    last_words = cloze["context"].map(lambda context: tokenize_words(context)[-1].lower())
    is_scored = (cloze["share"] >= MIN_CLOZE) & cloze["word"].str.fullmatch("[a-z]+")
    cloze = score_words(cloze[is_scored & ~last_words.isin(PREVERBAL_WORDS)])
    print(f"Correlation with log cloze, over {len(cloze):,} responses:")
    print(cloze[MEASURES].corrwith(np.log(cloze["share"])).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
