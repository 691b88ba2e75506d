"""python benchmarks/accelerator_inputs.py [--small]

Writes the generated inputs of accelerator.py into the working directory. The pretrained models have
the sizes of all-MiniLM-L6-v2 and SmolLM2-135M, with random weights.
"""

import itertools
import json
import string
import sys
from pathlib import Path

import numpy as np

from situated_jax import examples

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from references import toy_coco, toy_encoder, toy_layout


def write_pretrained_models(is_small):
    import torch
    import transformers

    torch.manual_seed(0)
    texts = [line["text"] for line in toy_encoder.generate_corpus_lines()]
    texts += [*toy_layout.statements()["sentence"], Path("items.csv").read_text()]
    words = {word.strip(string.punctuation) for text in texts for word in text.lower().split()}
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    tokens = dict.fromkeys(["[UNK]", "[CLS]", "[SEP]", ".", *letters, *sorted(filter(None, words))])
    tokenizer = toy_encoder.build_tokenizer_json(
        {token: index for index, token in enumerate(tokens)}
    )
    bert_config = transformers.BertConfig(
        hidden_size=24 if is_small else 384,
        num_hidden_layers=1 if is_small else 6,
        num_attention_heads=12,
        intermediate_size=24 if is_small else 1536,
    )
    llama_config = transformers.LlamaConfig(
        vocab_size=49_152,
        hidden_size=36 if is_small else 576,
        num_hidden_layers=1 if is_small else 30,
        num_attention_heads=9,
        num_key_value_heads=3,
        intermediate_size=36 if is_small else 1536,
        tie_word_embeddings=True,
    )
    transformers.BertModel(bert_config).save_pretrained("bert")
    transformers.LlamaForCausalLM(llama_config).save_pretrained("llama")
    for directory in ("bert", "llama"):
        Path(directory, "tokenizer.json").write_text(json.dumps(tokenizer))


def write_random_coco(directory, split, image_count, rng):
    """Writes five captions an image, of 8 to 16 words from a Zipf distribution over 8,000."""
    words = np.array(list(map("".join, itertools.product(string.ascii_lowercase, repeat=3)))[:8000])
    probabilities = 1 / np.arange(1, len(words) + 1)
    sampled = rng.choice(words, (image_count * 5, 16), p=probabilities / probabilities.sum())
    images = [{"id": index, "width": 100, "height": 100} for index in range(image_count)]
    captions = [
        {"id": index, "image_id": index // 5, "caption": " ".join(row[: 8 + rng.binomial(8, 0.35)])}
        for index, row in enumerate(sampled)
    ]
    boxes = [
        {"id": index, "image_id": index // 3, "category_id": int(rng.integers(1, 81)), "iscrowd": 0}
        | {"bbox": [*rng.integers(0, 70, 2).tolist(), 30, 30]}
        for index in range(image_count * 3)
    ]
    categories = [{"id": index, "name": str(words[index])} for index in range(1, 81)]
    toy_coco.write(
        directory,
        split,
        {"images": images, "annotations": captions},
        {"images": images, "annotations": boxes, "categories": categories},
    )


def write_referring_expressions():
    scenes = itertools.product(toy_coco.NAMES, toy_coco.NAMES, toy_coco.PLACES)
    rows = [
        {"image_id": image_id, "expression": f"the {other} {relation} the {central}"}
        | {"bbox": [*toy_coco.PLACES[relation], 20, 20]}
        for image_id, (other, central, relation) in enumerate(scenes, start=1)
    ]
    Path("expressions.jsonl").write_text("\n".join(map(json.dumps, rows)))


def main():
    is_small, rng = "--small" in sys.argv, np.random.default_rng(0)
    Path("items.csv").write_bytes((examples.FILES / "items.csv").read_bytes())
    toy_coco.write_both_splits(Path("coco"), repeats=4)
    write_random_coco(Path("random_coco"), "train2017", 100 if is_small else 20_000, rng)
    write_random_coco(Path("random_coco"), "val2017", 50, rng)
    write_referring_expressions()
    toy_encoder.write_corpus(Path("corpus.jsonl"))
    toy_layout.statements().to_csv("statements.csv", index=False)
    texts = [line["text"] for line in toy_encoder.generate_corpus_lines()]
    Path("sentences.txt").write_text("\n".join(texts))
    write_pretrained_models(is_small)


if __name__ == "__main__":
    main()
