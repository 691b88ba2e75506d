"""python benchmarks/gaze_commands.py [--peers]

Times `gaze predict` on 64 and 640 trials, with and without cached language model outputs, and
`gaze power`. With --peers, times the scoring of 200 trials' texts beside transformers, in padded
batches sorted by length.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import time_command

from situated_jax.gaze.config import LANGUAGE_MODEL

ITEMS = pd.read_csv(Path(__file__).parents[1] / "experiments/gaze/verb_items.csv")
OBJECT_COLUMNS = ["agent", "target", "distractor1", "distractor2", "distractor3"]
BATCH_SIZE = 64


def sample_trials(trial_count):
    """Returns `trial_count` trials. Each item is a random mix of two verbs and five objects."""
    rng = np.random.default_rng(0)
    items = pd.DataFrame({name: rng.choice(ITEMS[name], trial_count // 2) for name in ITEMS})
    return pd.concat(
        items[OBJECT_COLUMNS].assign(
            item=items.index,
            condition=verb,
            sentence="The " + items["agent"] + " will " + items[verb] + " the " + items["target"],
        )
        for verb in ("restrictive", "neutral")
    )


def compare_scoring():
    """Prints the time that each implementation takes to score the same texts."""
    import torch
    import transformers

    from situated_jax.gaze.listener import expectation
    from situated_jax.gaze.stimuli.words import parse_object_name
    from situated_jax.nn.pretrained.language_model import LanguageModel

    texts = set()
    for row in sample_trials(200).itertuples():
        names = [parse_object_name(getattr(row, column)) for column in OBJECT_COLUMNS]
        for index in range(len(words := row.sentence.split())):
            texts |= set(expectation.build_name_query(words[: index + 1], names).texts)
    model = LanguageModel(LANGUAGE_MODEL)
    baseline = transformers.AutoModelForCausalLM.from_pretrained(
        LANGUAGE_MODEL, dtype=torch.float32
    )
    texts = sorted(texts, key=lambda text: len(model.tokens(text)))

    @torch.inference_mode()
    def score_with_baseline(texts):
        """A text's last token is only predicted, so texts that differ only there share a row."""
        sequences, by_prefix, scores = [model.tokens(text) for text in texts], {}, {}
        for sequence in sequences:
            by_prefix.setdefault(sequence[:-1], []).append(sequence)
        prefixes = list(by_prefix)
        for start in range(0, len(prefixes), BATCH_SIZE):
            batch = prefixes[start : start + BATCH_SIZE]
            padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), True)
            for prefix, row in zip(batch, baseline(padded).logits.log_softmax(-1), strict=True):
                for sequence in by_prefix[prefix]:
                    scores[sequence] = float(row[range(len(prefix)), sequence[1:]].sum())
        return np.array([scores[sequence] for sequence in sequences])

    seconds, scores = [], []
    for score in (model.compute_log_probabilities, score_with_baseline):
        score(texts[:50])
        start = time.perf_counter()
        scores.append(score(texts))
        seconds.append(time.perf_counter() - start)
    print(
        f"{len(texts):,} texts: situated_jax {seconds[0]:.1f} s, transformers {seconds[1]:.1f} s, "
        f"{seconds[1] / seconds[0]:.1f}x. They differ by {abs(scores[0] - scores[1]).max():.0e}."
    )


def time_commands():
    """Prints each command's time. The first run of each size fills an empty output cache."""
    for trial_count in (64, 640):
        with tempfile.TemporaryDirectory() as directory:
            os.environ["SITUATED_LANGUAGE_MODEL_CACHE"] = f"{directory}/cache.sqlite"
            sample_trials(trial_count).to_csv(path := Path(directory, "trials.csv"), index=False)
            flags = f"--trials={path}", f"--out={directory}/out"
            for command, state in (("predict", "new"), ("predict", "cached"), ("power", "cached")):
                label = f"gaze {command}, {trial_count} {state} trials"
                time_command(label, "gaze", command, *flags)


if __name__ == "__main__":
    compare_scoring() if "--peers" in sys.argv else time_commands()
