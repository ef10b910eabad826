"""The demo: a simulated robot's bytes go through the real decoders, engine and a broker."""

from pathlib import Path

SITE_SEED = 7
BUNDLE = Path(__file__).with_name("demo.bundle")  # scripts/build_demo.py makes it from the simulator
