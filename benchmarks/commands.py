"""python benchmarks/commands.py COCO IAPR_TRAIN [--peers] [--only=REGEX] [--sizes=1,10]

Times every command and its library call, at the default size and ten times it, as a Markdown table.
A cold command starts with no compiled programs, and a warm one finds them. The library call is
made twice in one process: first with its imports, and then again. Training is cut to an epoch or
two, since further epochs cost the same. `--peers` then runs the benchmarks against baselines.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

# The command, its library call, and the default size. N is the size, and RUN a new directory.
CASES = {
    "gaze predict": (
        "--trials=sheet{N}.csv --out={RUN}",
        "gaze.predict(f'sheet{N}.csv').save(RUN)",
        (64, "trials"),
    ),
    "gaze fit": (
        "--trials=items.csv --people=people{N}.csv --out={RUN}",
        "gaze.fit('items.csv', f'people{N}.csv').save(RUN)",
        (40, "people"),
    ),
    "gaze analyze": (
        "--trials=items.csv --people=people{N}.csv --area=Target --window=1000,1500 --out={RUN}",
        "gaze.analyze(f'people{N}.csv', trials='items.csv', area='Target', window='1000,1500')"
        ".save(RUN)",
        (40, "people"),
    ),
    "gaze power": (
        "--trials=items.csv --items={N} --out={RUN}",
        "gaze.power('items.csv', items=N).save(RUN)",
        (32, "items"),
    ),
    "layout check": (
        "--statements=images{N}.csv --instances=coco500/instances_val2017.json",
        "layout.check(f'images{N}.csv', 'coco500/instances_val2017.json')",
        (1000, "captions"),
    ),
    "layout find": (
        "--statements=statements{N}.csv --instances=coco5000/instances_val2017.json",
        "layout.find(f'statements{N}.csv', 'coco5000/instances_val2017.json')",
        (1000, "phrases"),
    ),
    "layout draw": ("scenes{N}.txt", "layout.draw(open(f'scenes{N}.txt'))", (100, "lines")),
    "layout train": (
        "--statements=statements{N}.csv --instances=coco5000/instances_val2017.json --epochs=1 "
        "--workdir={RUN}",
        "layout.train(layout.Config(statements=f'statements{N}.csv', "
        "instances='coco5000/instances_val2017.json', epochs=1), workdir=RUN)",
        (1000, "statements"),
    ),
    "comprehension train": (
        "--model=asrn_bck --seeds=1 --epochs=2 --scenes={N} --workdir={RUN}",
        "comprehension.train(comprehension.Config(epochs=2, scenes=N), seeds=1, workdir=RUN)",
        (10_000, "scenes"),
    ),
    "comprehension listen": (
        "--workdir=comprehension --trials=trials{N}.csv --json",
        "list(comprehension.load('comprehension').listen_to_file(f'trials{N}.csv'))",
        (10_000, "trials"),
    ),
    "comprehension gaze": (
        "--workdir=comprehension --trials=trials{N}.csv --out={RUN}.csv",
        "comprehension.simulate_gaze(f'trials{N}.csv', workdir='comprehension').save(RUN + '.csv')",
        (10_000, "trials"),
    ),
    "comprehension world": (
        "world{N}.toml",
        "comprehension.summarise_world(f'world{N}.toml')",
        (40, "words"),
    ),
    "comprehension world --trials": (
        "trials{N}.csv",
        "comprehension.draft_world(f'trials{N}.csv')",
        (10_000, "trials"),
    ),
    "view targets": ("--coco=coco{N}", "list(view.targets(f'coco{N}'))", (500, "images")),
    "view train": (
        "--coco=coco{N} --epochs=1 --workdir={RUN}",
        "view.train(view.Config(coco=f'coco{N}', epochs=1), workdir=RUN)",
        (500, "images"),
    ),
    "view predict": (
        "--workdir=view captions{N}.txt",
        "list(view.load('view').predict(open(f'captions{N}.txt')))",
        (1000, "lines"),
    ),
    "view export": ("--workdir=view --out={RUN}", "view.load('view').vectors.save(RUN)", None),
    "view neighbours": ("--workdir=view man", "view.load('view').vectors.neighbours('man')", None),
    "view skipgram": (
        "--coco=coco{N} --out={RUN}",
        "view.skipgram(view.SkipgramConfig(coco=f'coco{N}')).save(RUN)",
        (500, "images"),
    ),
    "sprl train": (
        "--model=encoder --encoder=all-MiniLM-L6-v2 --epochs=1 --test=none "
        "--train=corpus{N}.jsonl --workdir={RUN}",
        "sprl.train(sprl.Config(model='encoder', encoder='all-MiniLM-L6-v2', epochs=1, "
        "train=f'corpus{N}.jsonl', test='none'), workdir=RUN)",
        (150, "lines"),
    ),
    "sprl label": (
        "--unit=line captions{N}.txt",
        "list(sprl.load().label(open(f'captions{N}.txt')))",
        (1000, "lines"),
    ),
    "sprl score": (
        "--gold=corpus{N}.jsonl --predicted=corpus{N}.jsonl",
        "sprl.score(f'corpus{N}.jsonl', f'corpus{N}.jsonl')",
        (150, "lines"),
    ),
    "grounding train": (
        "--coco=coco{N} --epochs=1 --workdir={RUN}",
        "grounding.train(grounding.Config(coco=f'coco{N}', epochs=1), workdir=RUN)",
        (500, "images"),
    ),
    "grounding listen": (
        "--workdir=grounding --trials=images{N}.csv --json",
        "list(grounding.load('grounding').listen_to_file(f'images{N}.csv'))",
        (1000, "trials"),
    ),
    "report": ("comprehension", "comprehension.report('comprehension')", None),
    "status": ("comprehension", "runs.run_status('comprehension')", None),
}
LIBRARY = """
import time
for turn in range(2):
    start, N, RUN = time.perf_counter(), {size}, f"{run}-{{turn}}"
    from situated_jax import comprehension, gaze, grounding, layout, runs, sprl, view
    {call}
    print(time.perf_counter() - start)
"""


def run_command(name, size, run):
    flags = CASES[name][0].format(N=size, RUN=run).split()
    return harness.run(["-m", "situated_jax", *name.split(), *flags], cores=2)


def time_case(name, size):
    package, run = name.split()[0], f"{name.replace(' ', '-')}-{size}"
    trained = "comprehension" if package in ("report", "status") else package
    if (
        trained in re.findall(r"(?:^|--workdir=)(\w+)", CASES[name][0])
        and not Path(trained).exists()
    ):
        run_command(f"{trained} train", CASES[f"{trained} train"][2][0], trained)
    os.environ["XDG_CACHE_HOME"] = str(Path(f"{run}-cache").absolute())
    is_first = name.endswith("train") and not Path(trained).exists()
    _, cold, memory = run_command(name, size, trained if is_first else f"{run}-cold")
    _, warm, _ = run_command(name, size, f"{run}-warm")
    code = LIBRARY.format(size=size, run=run, call=CASES[name][1])
    first, again = map(float, harness.run(["-c", code], cores=2)[0].split())
    return [f"{seconds:.1f}" for seconds in (cold, warm, first, again, memory)]


def main(arguments):
    script_path, coco, corpus = (
        Path(p).absolute() for p in (__file__, arguments.coco, arguments.corpus)
    )
    print("| Command | Size | Cold, s | Warm, s | Library, s | Again, s | Peak GB |")
    print("|---" * 7 + "|")
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    os.environ["SITUATED_LANGUAGE_MODEL_CACHE"] = ""  # so that every trial table is new
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        harness.run([script_path.with_name("inputs.py"), coco, corpus], cores=2)
        for name in filter(re.compile(arguments.only).search, CASES):
            base_size, unit = CASES[name][2] or (0, "")
            for size in dict.fromkeys(
                base_size * int(scale) for scale in arguments.sizes.split(",")
            ):
                cells = f"`{name}`", f"{size:,} {unit}" if size else "", *time_case(name, size)
                print("|", " | ".join(cells), "|", flush=True)
        if arguments.peers:
            for script, *rest in (
                ["comprehension.py"],
                ["view.py", coco],
                ["labelling.py", corpus],
                ["selection.py", corpus, corpus, "random"],
            ):
                print(f"\n{script}", flush=True)
                subprocess.run([sys.executable, script_path.with_name(script), *rest], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("coco")
    parser.add_argument("corpus")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--only", default="")
    parser.add_argument("--sizes", default="1,10")
    main(parser.parse_args())
