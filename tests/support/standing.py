"""Small surveys of standing points, whose signal strengths are made up."""

from itertools import product

import numpy as np

ACCESS_POINTS = np.array([[-1, -1], [5, -1], [-1, 4], [5, 4]])
POINTS = [(x, y) for x in (0, 2, 4) for y in (0, 3)]
ORIGINS = {"F1": (0, 0), "F2": (100, 50)}  # floors' frames need not line up


def address(number):
    return f"d0:6e:de:ab:cd:{number:02x}"


def write_scans(path, point, seed, first_address=0, count=6):
    mean_dbm = -35 - 30 * np.log10(np.linalg.norm(ACCESS_POINTS - point, axis=1))
    scans = mean_dbm + np.random.default_rng(seed).normal(0, 0.7, (count, len(ACCESS_POINTS)))
    rows = [
        f"{t},{address(first_address + n)},{dbm:.2f}"
        for t, scan in enumerate(scans)
        for n, dbm in enumerate(scan)
    ]
    path.write_text("\n".join(["t,address,dbm", *rows]))
    return path


def write_manifest(folder, visits, labels=None, names=None):
    """Take `pN` stands at `POINTS[N]`. `labels` and `names` replace those of some (visit, N)."""
    rows = ["visit,take,kind,file,x,y"]
    for visit in visits:
        for n, point in enumerate(POINTS):
            file = write_scans(folder / f"{visit}-{n}.csv", point, seed=100 * visit + n)
            x, y = (labels or {}).get((visit, n), point)
            name = (names or {}).get((visit, n), f"p{n}").replace('"', '""')
            rows.append(f'd{visit},"{name}",rssi,{file.name},{x},{y}')
    manifest = folder / f"manifest-{visits[0]}.csv"
    manifest.write_text("\n".join(rows))
    return manifest


def write_floors_manifest(folder, visits, labels=None, are_twins=False):
    """Take `F2-pN` stands at `POINTS[N]` from that floor's origin. Twins share F1's origin and radio.

    `labels` gives some (visit, floor, N) the label of another (floor, N).
    """
    rows = ["visit,take,kind,file,x,y,floor"]
    for visit, (level, floor), (n, point) in product(visits, enumerate(ORIGINS), enumerate(POINTS)):
        level *= not are_twins
        file = write_scans(
            folder / f"{visit}-{floor}-{n}.csv", point, 100 * visit + 10 * level + n, 10 * level
        )
        said_floor, said_n = (labels or {}).get((visit, floor, n), (floor, n))
        x, y = np.add(ORIGINS["F1" if are_twins else said_floor], POINTS[said_n])
        rows.append(f"d{visit},{floor}-p{n},rssi,{file.name},{x},{y},{said_floor}")
    manifest = folder / f"manifest-{visits[0]}.csv"
    manifest.write_text("\n".join(rows))
    return manifest
