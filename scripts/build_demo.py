"""Rebuild the demo's bundle from the simulator: python -m scripts.build_demo"""

import tempfile
from dataclasses import replace
from pathlib import Path

from agent.tools.demo import BUNDLE, SITE_SEED
from models.bundle_file import load_bundle, pack
from scripts.datasets import wayfix

# No pretrained weights go into the project, and the package should stay small.
OPTIONS = ("--option", "backbone=tiny", "--option", "csi_cells=5000")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        site, trained = Path(folder), Path(folder) / "demo.bundle"
        wayfix("simulate", "-o", site, "--seed", SITE_SEED)
        print(wayfix("train", site / "survey", "-o", trained, "--no-report", *OPTIONS))
        print(wayfix("evaluate", trained, site / "test"))
        BUNDLE.write_bytes(pack(replace(load_bundle(trained), baselines=[])))  # only `evaluate` reads those
    print(f"Wrote {BUNDLE}, {BUNDLE.stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
