#!/usr/bin/env bash
# Check the package as users get it, outside the checkout: scripts/check_package.sh PYTHON...
# Name one interpreter for each version. The first must be 3.11, the last that tflite-runtime supports.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT

install() { # PYTHON REQUIREMENT...
  rm -rf env
  "$uv" venv --quiet --python "$1" env
  "$uv" pip install --quiet --python env "${@:2}"
}

"$uv" build --quiet --wheel --out-dir . "$checkout"
for python in "$@"; do
  for source in "$PWD"/*.whl "git+file://$checkout"; do
    install "$python" "$source"
    env/bin/python -c 'import importlib.util as u; assert not u.find_spec("tensorflow")'
    env/bin/python -c 'from wayfix import Locator'
    port=$(env/bin/python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    env/bin/wayfix demo --duration 6 --no-browser --mqtt-port "$port" >fixes
    grep -q tracking fixes
    echo "The demo tracks: $(env/bin/python --version), from ${source##*/}"
  done
done

"$uv" pip compile --quiet --only-binary :all: --python-platform aarch64-manylinux_2_31 \
  "$checkout/pyproject.toml" >/dev/null
echo "The runtime's dependencies have wheels for aarch64."

install "$1" tflite-runtime==2.14.0 'numpy<2'
env/bin/python "$checkout/scripts/old_runtime.py" "$checkout"/agent/tools/demo/*.bundle "$checkout"/tests/stored/*/*.bundle
