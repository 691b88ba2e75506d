"""python benchmarks/large_world.py WORD_COUNT > world.toml

Generates a random world, in which an eighth of the words are actions.
"""

import sys

import numpy as np


def generate_world(word_count):
    rng, action_count = np.random.default_rng(0), word_count // 8

    def sample_features(prefix, count, feature_count):
        combinations = set()
        while len(combinations) < count:
            combinations.add(tuple(sorted(rng.choice(feature_count, 4, replace=False))))
        return [[f"{prefix}{n}" for n in combination] for combination in sorted(combinations)]

    objects = sample_features("f", word_count - action_count, 40)
    shared = [f"f{n}" for n in range(40) if sum(f"f{n}" in features for features in objects) > 1]
    lines = ["[objects]", *(f"object{i} = {features}" for i, features in enumerate(objects))]
    for index, features in enumerate(sample_features("g", action_count, 12)):
        agents, patients = ([shared[n]] for n in rng.integers(len(shared), size=2))
        lines += [f"[actions.action{index}]", f"features = {features}"]
        lines += [f"agents = {agents}", f"patients = {patients}"]
    return "\n".join(lines)


if __name__ == "__main__":
    print(generate_world(int(sys.argv[1])))
