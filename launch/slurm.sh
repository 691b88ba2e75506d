#!/usr/bin/env bash
# launch/slurm.sh PACKAGE [FLAG...]
#
# Submits `situated PACKAGE train` as a Slurm job array, a job for each shape, and waits for it:
#   launch/slurm.sh view --flagfile=experiments/view/table1.flags --sbatch='gres=gpu:1'
# Add --dry_run to print the jobs. `situated status DIRECTORY` shows their progress.
set -euo pipefail
exec situated "${1:?name a package, such as comprehension}" train --launcher=slurm "${@:2}"
