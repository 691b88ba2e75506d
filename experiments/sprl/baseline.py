"""python experiments/sprl/baseline.py

Trains the paper's structured model on the bundled labeller's XML corpora, and scores it likewise.
"""

import corpora
import scores

from situated_jax import sprl

WORKDIR = "runs/sprl_baseline"

if __name__ == "__main__":
    sprl.train(sprl.Config(train=corpora.list_training_files(), test="none"), workdir=WORKDIR)
    scores.main(WORKDIR)
