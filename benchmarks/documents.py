"""python benchmarks/documents.py CORPUS [WORDS...] [--FLAG...]

Times `sprl label` on wrapped prose of increasing length: by default 100,000 words and a million.
The prose is random paragraphs of the corpus's sentences. Flags are passed to `sprl label`.
"""

import random
import resource
import sys
import tempfile
import textwrap
from pathlib import Path

import harness

from situated_jax import sprl
from situated_jax.sprl.preprocessing.sentences import split_sentences

SENTENCES_PER_PARAGRAPH = 6


def write_prose(path, sentences, word_count):
    """Writes random paragraphs, wrapped at 72 columns.

    Args:
      path: The output file.
      sentences: The sentences to sample.
      word_count: The minimum number of words.
    """
    rng = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        while word_count > 0:
            paragraph = " ".join(rng.choices(sentences, k=SENTENCES_PER_PARAGRAPH))
            print(textwrap.fill(paragraph, 72), end="\n\n", file=file)
            word_count -= len(paragraph.split())


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(corpus, *arguments):
    flags = [argument for argument in arguments if argument.startswith("--")]
    sizes = [int(argument) for argument in arguments if argument not in flags]
    lines = sprl.read_corpus(corpus)
    sentences = [sentence for line in lines for _, sentence in split_sentences(line.text)]
    with tempfile.TemporaryDirectory() as directory:
        prose, out = Path(directory, "prose.txt"), Path(directory, "labels.jsonl")
        command = "-m", "situated_jax", "sprl", "label", *flags, f"--out={out}", prose
        # The first, short run fills the caches, and measures the start-up cost.
        for word_count in [1000, *(sizes or (100_000, 1_000_000))]:
            write_prose(prose, sentences, word_count)
            cpu_start = get_child_cpu_seconds()
            _, seconds, memory = harness.run(command, cores=2)
            cpu_seconds = get_child_cpu_seconds() - cpu_start
            times = f"{seconds:6.1f} s {cpu_seconds:6.1f} s of CPU"
            print(f"{word_count:>9,} words {times} {memory:5.2f} GB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
