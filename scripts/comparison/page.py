"""The comparison page, from whatever results there are."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

from scripts.comparison.running import Result, load_result
from scripts.comparison.trials import (
    ABLATIONS,
    BASELINES,
    CSI_SETS,
    DEFAULT,
    SEEDS,
    SETS_OF,
    Trial,
    main_trials,
)

INT8_SHARE, INT8_M = 0.05, 0.01
NOT_RUN = "not run"

INTRODUCTION = """\
# Comparison of methods

`python scripts/compare.py WORK` writes this page, and keeps its surveys, bundles and results in the \
folder `WORK`. [Methods](methods.md) describes the four published methods. None of their papers' data is \
available, so only their rankings can be checked here, not their figures.

- Errors are in metres: the mean, median and 90th percentile on the test takes, each averaged over the \
seeds in the row. A standing take is judged by its last fix, a moving one at every label after settling.
- **Alone** is `--no-tracker`: the newest window's own answer, which for a published method is the method \
as published. **Tracked** goes through our tracker, with odometry where the set has some.
- **MB** is the bundle without its kNN tables. **ms** is the engine's CPU time for one tracked fix at \
10 Hz, without decoding, on one core of the machine that ran the script.
- Published methods train for their default number of steps: {steps}. They may do better with more.
"""

LIMITS = {
    "polyu": "Intel 5300, recorded by Reyes, Ho and Mak (iVANET-PolyU/CSI_IPS_2020-21, MIT). Eight standing "
    "points in two clusters of four, with coordinates read off the authors' plan. One take in the wrong "
    "cluster adds about 0.016 m, so small differences mean little. Packets come at under 3 Hz, so most "
    "fixes have nothing to do.",
    "wsr": "Three Intel 5300 links and odometry, recorded by Jadhav, Wang, Zhang, Kumar and Gil "
    "(Harvard-REACT/WSR-Toolbox-Dataset, BSD-2). Repeated routes on one day, within 2.5 × 1.7 m.",
    "grid": "Intel 5300, from zhangleino1/WIFI-SCI-Indoor-Positioning (no licence stated). The test points "
    "were never surveyed, and each has only 60 packets (0.15 s). The spacing is unpublished, so errors are "
    "in grid steps.",
    "hallways": "Nexmon, recorded by Wang and Pasricha (EPIC-CSU/csi-rssi-dataset-indoor-nav, BSD-3). Five "
    "corridors within 71 × 46 m, with test points between the surveyed ones. Each point heard one of six "
    "access points, and a published method reads the five silent links as the survey's mean.",
    "simulated": "**Simulated**: `wayfix simulate` with its defaults. It shows that the parts work together, "
    "and does not predict accuracy in a building. The test routes run between the surveyed lanes. Each "
    "published method reads only its paper's sensors; the default method reads them all, and kNN is the "
    "best single sensor's.",
}


class Results:
    def __init__(self, work: Path) -> None:
        self._work = work

    def by_seed(self, trial: Trial) -> dict[int, Result]:
        return {s: result for s in SEEDS if (result := load_result(self._work, replace(trial, seed=s)))}

    def mean(self, trial: Trial, mode: str, figure: str = "mean") -> float:
        return fmean(getattr(result.errors[mode], figure) for result in self.by_seed(trial).values())


def write_page(work: Path, page: Path) -> None:
    results = Results(work)
    sections = [INTRODUCTION.format(steps=_steps()), _summary(results)]
    sections += [
        _one_set(results, name) for name in sorted(CSI_SETS, key=lambda name: (name == "simulated", name))
    ]
    page.write_text("\n".join([*sections, _int8(results), _ablations(results)]), encoding="utf-8")


def _steps() -> str:
    from models.training.published import awfloc, dfloc, djmdan, multicnn
    from models.training.published.loop import STEPS_PER_EPOCH

    modules = {"dfloc": dfloc, "djmdan": djmdan, "awfloc": awfloc, "multicnn": multicnn}
    return ", ".join(f"`{name}` {m.Options().epochs * STEPS_PER_EPOCH:,}" for name, m in modules.items())


def _table(heading: list[str], rows: list[list[str]]) -> str:
    padded = [row + [""] * (len(heading) - len(row)) for row in (heading, ["---"] * len(heading), *rows)]
    return "".join(f"| {' | '.join(row)} |\n" for row in padded)


def _title(trial: Trial) -> str:
    return f"`{trial.method}`{', adapted' * trial.adapted}"


def _summary(results: Results) -> str:
    rows = []
    for ours in (trial for trial in main_trials() if trial.method == DEFAULT):
        rivals = [replace(ours, method=m) for m in SETS_OF if m not in (DEFAULT, BASELINES)]
        rivals = [trial for trial in rivals if results.by_seed(trial)]
        row = [ours.dataset + ", adapted" * ours.adapted]
        row.append(f"{results.mean(ours, 'tracked'):.3f}" if results.by_seed(ours) else NOT_RUN)
        for mode in ("alone", "tracked") if rivals else ():
            error, method = min((results.mean(trial, mode), trial.method) for trial in rivals)
            row.append(f"{error:.3f} (`{method}`)")
        rows.append(row)
    heading = ["Set", "Default method, tracked", "Best published, alone", "Best published, tracked"]
    return f"## Mean errors in brief\n\n{_table(heading, sorted(rows))}"


def _one_set(results: Results, name: str) -> str:
    rows = [
        [title, "", f"{errors.mean:.3f}", f"{errors.median:.3f}", f"{errors.p90:.3f}"]
        for result in results.by_seed(Trial(BASELINES, name)).values()
        for title, errors in result.errors.items()
    ]
    for trial in (trial for trial in main_trials() if trial.dataset == name and trial.method != BASELINES):
        if not (found := results.by_seed(trial).values()):
            rows.append([_title(trial), NOT_RUN])
            continue
        errors = [
            f"{results.mean(trial, m, f):.3f}"
            for m in ("alone", "tracked")
            for f in ("mean", "median", "p90")
        ]
        costs = [f"{fmean(r.megabytes for r in found):.2f}", f"{fmean(r.fix_ms for r in found):.2f}"]
        rows.append([_title(trial), str(len(found)), *errors, *costs])
    heading = [
        "Method",
        "Seeds",
        "Alone: mean",
        "median",
        "90%",
        "Tracked: mean",
        "median",
        "90%",
        "MB",
        "ms",
    ]
    return f"## {name}\n\n{LIMITS[name.partition('/')[0]]}\n\n{_table(heading, rows)}"


def _int8(results: Results) -> str:
    rows = []
    for trial in sorted(main_trials(), key=lambda trial: trial.method):
        if (result := results.by_seed(trial).get(0)) and "float" in result.errors:
            int8, real = result.errors["alone"].mean, result.errors["float"].mean
            is_close = abs(int8 - real) <= max(INT8_SHARE * real, INT8_M)
            rows.append(
                [_title(trial), trial.dataset, f"{real:.3f}", f"{int8:.3f}", "yes" if is_close else "no"]
            )
    return (
        "## int8 against float\n\nThe same weights exported both ways: mean error alone, seed 0. "
        "The image backbone of `awfloc` is int8 in both.\n\n"
        + _table(["Method", "Set", "Float", "int8", "Within 5% or 1 cm"], rows)
    )


def _ablations(results: Results) -> str:
    text = (
        "## Ablations\n\nMean error alone, on the seeds that both the variant and the whole method have. "
        "Each paper ranks its whole method first. With few seeds, a small gap can fall either way.\n"
    )
    for paper, ablation in ABLATIONS.items():
        better: list[str] = []
        whole, rows, worse = results.by_seed(ablation.whole), [], 0
        for name, rival in ablation.rivals.items():
            found = results.by_seed(rival)
            row = [name, f"`{rival.options}`" if rival.options else "", "yes" if rival.adapted else "no"]
            if not (seeds := found.keys() & whole.keys()):
                rows.append([*row, NOT_RUN])
                continue
            theirs, own = (
                fmean(side[seed].errors["alone"].mean for seed in seeds) for side in (found, whole)
            )
            rows.append([*row, str(len(seeds)), f"{theirs:.3f}", f"{own:.3f}"])
            better, worse = better + [name] * (theirs <= own), worse + (theirs > own)
        if better:
            verdict = f"The ranking does not hold here. No worse than the whole: {'; '.join(better)}."
        else:
            verdict = "The ranking holds here." if worse == len(rows) else "Not every variant has been run."
        heading = ["Variant", "Options", "Adapted", "Seeds", "Variant's error", "Whole method's"]
        text += f"\n### {paper}, on {ablation.whole.dataset}\n\n{_table(heading, rows)}\n{verdict}\n"
    return text
