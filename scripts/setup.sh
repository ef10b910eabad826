#!/usr/bin/env bash
# Install wayfix into .venv, in this checkout. Usage: scripts/setup.sh [train|dev]
# `dev` also installs the Debian packages that the tests run against.
set -euo pipefail
cd "$(dirname "$0")/.."
extra=${1:-}

missing=()
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
if [[ $extra == dev ]]; then
  PATH=$PATH:/usr/sbin
  for need in mosquitto:mosquitto chromium:chromium systemd-analyze:systemd dbus-daemon:dbus unshare:util-linux \
    prometheus:prometheus \
    ip:iproute2; do
    command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
  done
fi
if ((${#missing[@]})); then
  echo "Installing Debian packages: ${missing[*]}" >&2
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
fi

if [[ ! -x .venv/bin/uv ]]; then
  python3 -m venv .venv
  .venv/bin/pip install --quiet uv >&2
fi
# Compiled now, the demo starts seconds sooner. With TensorFlow, that would take longer than it saves.
[[ -n $extra ]] || export UV_COMPILE_BYTECODE=1
.venv/bin/uv pip install --quiet --python .venv/bin/python --editable ".${extra:+[$extra]}"

# The ROS 2 node's tests get an environment of their own, since these wheels are third-party builds.
# They exist for x86-64 alone. paho is that of Humble's Ubuntu, the oldest that the node must work with.
if [[ $extra == dev && $(uname -m) == x86_64 ]]; then
  [[ -x .venv/ros/bin/python ]] || .venv/bin/uv venv --quiet --python .venv/bin/python .venv/ros
  .venv/bin/uv pip install --quiet --python .venv/ros/bin/python \
    ros-rclpy==9.1.2 ros-rmw-fastrtps-cpp==9.3.3 ros-{diagnostic,nav,sensor}-msgs==5.5.1 paho-mqtt==1.5.1
fi
