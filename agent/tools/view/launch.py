"""Starting the view with what a configuration and a survey say about the site."""

import logging
import os
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from agent.config import Config, Mqtt, find_config, load_config
from agent.runtime.state import state_dir
from agent.survey.plans import load_plans
from agent.survey.store import Survey
from agent.tools.view.desk import Desk
from agent.tools.view.server import serve_view
from agent.updates.bundles import Store
from firmware_bridge.errors import UserError
from models.bundle_file import load_bundle
from models.site.plan import Plan

log = logging.getLogger(__name__)


@contextmanager
def serve_configured(config_file: Path | None, folder: Path | None, host: str, port: int) -> Iterator[str]:
    """With no configuration anywhere, it shows every site on this machine's broker."""
    try:
        path = find_config(config_file)
    except UserError:
        if folder:
            raise
        with serve_view(Mqtt(), host=host, port=port) as url:
            yield url
        return
    config = load_config(path)
    survey = Survey.open_or_begin(folder) if folder else None
    plans, frame = (load_plans(survey.folder), survey.frame) if survey else _plans_of_bundle(config)
    desk = Desk(survey, path) if survey else None
    with (
        closing(desk) if desk else nullcontext(),
        serve_view(
            config.mqtt,
            plans,
            site=config.site,
            frame=frame,
            zones=config.zone,
            host=host,
            port=port,
            desk=desk,
        ) as url,
    ):
        yield url


def _plans_of_bundle(config: Config) -> tuple[dict[str, Plan], str | None]:
    try:
        if config.bundle:
            bundle = load_bundle(Path(config.bundle))
        elif entry := (store := Store(state_dir(config))).read().active:
            bundle = store.load(entry)
        else:
            return {}, None
    except (UserError, OSError) as error:
        log.warning("%s Showing a grid in place of the plan.", error)
        return {}, None
    plans = bundle.plans()
    return plans, bundle.card.frame if plans else None


def open_browser(url: str) -> None:
    """Only on a desktop: over ssh, a text browser would take the terminal."""
    if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
