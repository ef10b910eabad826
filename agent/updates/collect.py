"""The operator's side of collecting devices' recent takes."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from agent.files import staging_area
from agent.progress import progress
from agent.survey.header import HEADER
from agent.survey.labels import counted
from agent.survey.store import Survey, sole_recorder
from agent.survey.take import Take, TakeInfo, TakeWriter
from agent.updates import protocol, signing
from agent.updates.fleet import UNHEEDED, Fleet, Result
from agent.updates.protocol import Fetch, Listed, Parcel, Report
from firmware_bridge.errors import UserError

DAY_S = 86400


class Collector:
    """Adds to a survey the takes that it lacks. Each is named after its device."""

    def __init__(self, fleet: Fleet, key: Ed25519PrivateKey, folder: Path) -> None:
        self._fleet, self._key = fleet, key
        self._reader, self._serials = X25519PrivateKey.generate(), count(signing.new_serial())
        folder.mkdir(0o700, parents=True, exist_ok=True)  # takes may hold pictures
        self.survey = Survey.open_or_begin(folder)

    def collect(self, devices: list[str], most_bytes: float, days: float) -> Iterator[Result]:
        """The newest first, from each device in turn, until they come to `most_bytes`."""
        with sole_recorder(self.survey.folder):
            listings: dict[str, list[Listed]] = {}
            for device, answer in self._ask(devices):
                if isinstance(answer, Parcel):
                    listings[device] = [take for take in answer.takes if take.age_s <= days * DAY_S]
                else:
                    yield answer
            known = {(take.info.visit, take.info.name) for take in self.survey.takes()}
            for device, wanted in _within(listings, most_bytes).items():
                yield self._collect(
                    device, [t for t in wanted if (t.visit, f"{device} {t.name}") not in known]
                )

    def _collect(self, device: str, takes: list[Listed]) -> Result:
        sizes: list[int] = []
        faults = []
        for listed in progress(takes[::-1], "collecting"):
            try:
                with staging_area(self.survey.folder / HEADER) as staging:
                    if not self._download(device, listed, staging / listed.file):
                        return Result(
                            device, "no answer", f"It fell silent after {counted(len(sizes), 'take')}."
                        )
                    self._add(Take.open(staging / listed.file), listed.visit, f"{device} {listed.name}")
                sizes.append(listed.size)
            except UserError:
                faults.append(f" {listed.file} is damaged or gone, and was left out.")
        summary = f"{counted(len(sizes), 'new take')}, {sum(sizes) / 1e6:.1f} MB."
        return Result(device, "collected", summary + "".join(faults[:3]))

    def _download(self, device: str, listed: Listed, path: Path) -> bool:
        """Returns whether the device kept answering."""
        with path.open("wb") as file:
            while file.tell() < listed.size:
                ((_, answer),) = self._ask([device], listed.file, file.tell())
                if isinstance(answer, Result) and answer.result == "no answer":
                    return False
                if isinstance(answer, Result) or not answer.data:
                    raise UserError(f"{device} no longer has {listed.file}.")
                file.write(answer.data)
        return True

    def _add(self, take: Take, visit: str, name: str) -> None:
        """Writing it anew checks every record, and the rename makes it appear whole."""
        info = TakeInfo(visit, name, simulated=take.info.simulated, first_t=take.info.first_t)
        with TakeWriter(draft := take.path.with_name("draft"), info) as writer:
            for stream, chunk in take.chunks():
                writer.write(stream, chunk)
        draft.rename(self.survey.new_take_path(info))

    def _ask(
        self, devices: list[str], file: str = "", offset: int = 0
    ) -> Iterator[tuple[str, Parcel | Result]]:
        reader = self._reader.public_key().public_bytes_raw()
        fetch = Fetch(
            site=self._fleet.site, serial=next(self._serials), reader=reader, file=file, offset=offset
        )

        def read(answer: Report | bytes) -> Parcel | Report | None:
            if isinstance(answer, Report):
                return answer if answer.serial == fetch.serial else None
            return signing.unseal(answer, fetch, self._reader)

        for device, answer in self._fleet.ask(
            devices, protocol.FETCH, signing.signed(fetch, self._key), read
        ):
            if isinstance(answer, Report):
                yield device, Result(device, "refused", answer.reason)
            else:
                yield device, answer or Result(device, "no answer", UNHEEDED)


def _within(listings: dict[str, list[Listed]], most_bytes: float) -> dict[str, list[Listed]]:
    chosen: dict[str, list[Listed]] = {device: [] for device in sorted(listings)}
    for rank in range(protocol.MOST_LISTED):
        for device, own in chosen.items():
            for take in listings[device][rank : rank + 1]:
                if take.size <= most_bytes:
                    most_bytes -= take.size
                    own.append(take)
    return chosen
