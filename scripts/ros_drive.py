"""What the ROS 2 node adds to a simulated robot's error and delay.

Run it in a network namespace, so that DDS discovery reaches nothing outside:

    unshare -rn sh -c 'ip link set lo up && python -m scripts.ros_drive WORK'
"""

import socket
from pathlib import Path

import click
import numpy as np

from tests.support.broker import Broker
from tests.support.command import wayfix
from tests.support.robot import simulate_small_world
from tests.support.ros import drive_through_node


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.option("--fixes", default=600, show_default=True)
def main(work: Path, fixes: int) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise click.ClickException("This machine's network is in reach. See --help.")
    work.mkdir(parents=True, exist_ok=True)
    if not (bundle := work / "site.bundle").exists():
        simulate_small_world(work)
        wayfix("train", work / "survey", "-o", bundle, "--no-report")
    with Broker(work) as broker:
        drive = drive_through_node(work, broker.port, bundle, fixes)
    for title, values in {
        "The agent's error, mm": drive.agent_m,
        "The transform's error at the same times, mm": drive.node_m,
        "Their difference, mm": np.abs(drive.node_m - drive.agent_m),
        "The transform's error between fixes too, mm": drive.every_transform_m,
        "From the agent's message to a listener's transform, ms": drive.added_s,
    }.items():
        mean, p99, most = 1000 * np.array([values.mean(), *np.percentile(values, [99, 100])])
        click.echo(f"{title}: mean {mean:.2f}, 99% {p99:.2f}, most {most:.2f}")
    rates = ", ".join(f"{name} {health.rate_hz:.0f} Hz" for name, health in drive.health.items())
    click.echo(f"The node took {drive.cpu_share:.1%} of a core. The agent heard {rates}.")


if __name__ == "__main__":
    main()
