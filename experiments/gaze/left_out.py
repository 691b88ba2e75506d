"""python experiments/gaze/left_out.py DATA

Predicts each experiment with parameters that were fitted without it and without those that share
its items. Prints the fit to people's curves beside a naming-only listener, and each effect beside
people's interval.
"""

import sys
from pathlib import Path

import effects
import pandas as pd
import studies

from situated_jax.gaze.fitting import scores, validation
from situated_jax.gaze.linking.rule import Rule, compute_uniform_proportions
from situated_jax.gaze.listener.cues import CUE_NAMES, NAMING_CUE_NAMES

SEMANTIC_LAG_MS = 300.0  # the source's clock appears to be this late


def get_default_rule(rules: dict[str, Rule], name: str) -> Rule:
    """Returns the rule that a user would choose for experiment `name`: "lab" or "webcam"."""
    rule = rules[studies.get_tracker(name)]
    return rule._replace(lag_ms=SEMANTIC_LAG_MS) if name == studies.SEMANTIC else rule


def main(data_directory: Path) -> None:
    """Prints both tables for the experiments in `data_directory`."""
    datasets = studies.read_datasets(data_directory)
    other_cues = [name for name in CUE_NAMES if name not in NAMING_CUE_NAMES]
    groups = dict.fromkeys(studies.GROUPS.values())
    fitted = studies.fit_jointly(datasets)
    left_out = {group: studies.fit_jointly(datasets, group) for group in groups}
    naming_only = {group: studies.fit_jointly(datasets, group, other_cues) for group in groups}

    curve_rows = {}
    for name, (stimuli, observed, study) in datasets.items():
        if study is None:
            continue
        group = studies.GROUPS[name]
        rules = {
            "left out": get_default_rule(left_out[group], name),
            "naming only, left out": get_default_rule(naming_only[group], name),
            "bundled": get_default_rule(fitted, name),
            "with its own tracker": fitted[name],
        }
        predictions = {label: validation.predict(rule, observed) for label, rule in rules.items()}
        predictions["chance"] = compute_uniform_proportions(observed.is_coded)[:, None]
        ceiling = scores.estimate_ceiling(stimuli, study.timeline.times, study.recordings, seed=0)
        curve_rows[name] = {
            label: "{r2:.2f} ({bits:.3f})".format(**study.score(proportions))
            for label, proportions in predictions.items()
        } | {"ceiling": f"{ceiling:.2f}"}
    print("R² (bits)", pd.DataFrame(curve_rows).T.to_markdown(disable_numparse=True), sep="\n")

    effect_rows = {}
    for label, (name, measure) in effects.EFFECTS.items():
        rules = left_out[studies.GROUPS[name]], fitted
        (people, held_out), (_, bundled) = (
            measure(data_directory, datasets[name], get_default_rule(by_name, name))
            for by_name in rules
        )
        effect_rows[label] = {
            "people": str(people),
            "left out": f"{held_out:+.3f}",
            "within": "yes" if people.low <= held_out <= people.high else "no",
            "bundled": f"{bundled:+.3f}",
        }
    print(pd.DataFrame(effect_rows).T.to_markdown(disable_numparse=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
