import math

import click

DEFAULT_PORT = 1883


@click.command(epilog="Example: wayfix demo --duration 30")
@click.option(
    "--duration",
    type=click.FloatRange(0),
    default=math.inf,
    help="Seconds from the first fix. Default: until Ctrl-C.",
)
@click.option(
    "--mqtt-port",
    type=click.IntRange(1, 65535),
    help=f"Default: {DEFAULT_PORT}, or any free port if that is taken.",
)
@click.option("--no-browser", is_flag=True, help="Do not open the live view.")
def demo(duration: float, mqtt_port: int | None, no_browser: bool) -> None:
    """Follow a simulated robot, with no hardware."""
    from agent.runtime.signals import stop_on_signals

    stop = stop_on_signals()

    from agent.runtime.mqtt.embedded import free_port
    from agent.tools.demo.show import run_demo

    run_demo(mqtt_port or free_port(preferred=DEFAULT_PORT), duration, not no_browser, stop, click.echo)
