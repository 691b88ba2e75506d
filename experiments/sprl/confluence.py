"""python experiments/sprl/confluence.py

Trains the encoder model on IAPR and four fifths of Confluence's documents, and scores the rest.
"""

import corpora

from situated_jax import sprl

if __name__ == "__main__":
    train = [corpora.ROOT / "iapr/train", *corpora.list_confluence(is_test=False)]
    test = corpora.list_confluence(is_test=True)
    config = sprl.Config(model="encoder", train=train, test=test, epochs=4)
    print(sprl.train(config, workdir="runs/confluence", seeds=2))
