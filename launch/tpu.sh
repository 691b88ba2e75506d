#!/usr/bin/env bash
# launch/tpu.sh TPU ZONE CLONE PACKAGE [FLAG...]
#
# Runs `situated PACKAGE train` on every host of a Cloud TPU slice that you have created:
#   launch/tpu.sh my-slice us-central2-b /mnt/share/situated_jax comprehension --seeds=64
# CLONE is this project on a file system that all the hosts mount. Relative paths start there,
# so the run directory is shared. Add --dry_run to print the gcloud command and start nothing.
set -euo pipefail
if (($# < 4)); then
    sed -n '2s/^# /usage: /p' "$0" >&2
    exit 2
fi
tpu=$1 zone=$2 clone=$3 package=$4
shift 4

# Installs the clone as it is now, committed or not, and trains. Its text is sent to each host.
install_and_train() {
    set -e
    cd "$1"
    local package=$2 tools=~/situated-tools venv=~/situated-venv source
    shift 2

    # The image's own Python is too old for this project, so uv brings the one that it names.
    if [[ ! -x $tools/bin/uv ]]; then
        python3 -m pip install --quiet --target "$tools" uv
    fi
    "$tools/bin/uv" venv --quiet --clear --seed --python "$(<.python-version)" "$venv"

    # From a copy, so that the hosts' builds do not collide, and no cached build is taken for it.
    source=$(mktemp -d)
    cp -r setup.cfg pyproject.toml README.md LICENSE situated_jax "$source"
    "$tools/bin/uv" pip install --quiet --python "$venv" 'jax[tpu]' "${source}[all]"
    rm -rf "$source"
    if [[ $package == sprl ]]; then
        "$venv/bin/python" -m spacy download en_core_web_sm
    fi
    "$venv/bin/situated" "$package" train --distributed "$@"
}

remote="$(declare -f install_and_train)
install_and_train $(printf '%q ' "$clone" "$package" "$@")"
command=(gcloud compute tpus tpu-vm ssh "$tpu" "--zone=$zone" --worker=all "--command=$remote")

for flag; do
    if [[ $flag == --dry_run || $flag == --dry_run=true ]]; then
        printf '%s\n' "${command[*]}"
        exit
    fi
done
exec "${command[@]}"
