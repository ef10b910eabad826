#!/usr/bin/env bash
# Set everything up and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh dev
# The tests run side by side, so each keeps to one thread.
export OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1
# They start hundreds of processes, and each would otherwise compile every library that it imports.
unset PYTHONDONTWRITEBYTECODE
# Many wait for sensors in real time, so there is one worker more than there are cores.
workers=$(($(nproc) < 5 ? $(nproc) + 1 : 6))
exec .venv/bin/pytest --numprocesses "$workers" --dist loadfile --no-loadscope-reorder "$@"
