"""The camera sense on a simulated room, with the tiny backbone."""

import json
import traceback
from dataclasses import replace

import numpy as np
import pytest

from agent.config import Config, Mqtt, Stream
from agent.estimator.engine import Engine
from agent.estimator.pool import Pool
from agent.estimator.replay import in_chunks, replay
from agent.runtime.agent import Agent
from agent.runtime.feed import Feed
from agent.runtime.part import Part
from agent.survey.store import Survey
from firmware_bridge.device import Chunk
from firmware_bridge.devices.camera.pictures import encode_picture
from firmware_bridge.devices.camera.settings import YAW_BY_NAME, CameraSettings
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Images, Mount, Odometry
from firmware_bridge.simulator.site import TEST_VISIT, Site
from firmware_bridge.simulator.views import Scenery
from models.bundle_file import load_bundle
from models.recording import Recording
from models.senses.camera.backbone import Backbone
from models.senses.camera.fingerprints import descriptions
from models.senses.camera.sense import CameraSense
from models.senses.camera.views import Describer, Views
from models.senses.sense import UNFAMILIAR, Focus, Window
from models.site.poses import wrap
from models.training import camera
from models.training.camera.backbone import backbone, embed
from models.training.camera.frames import collect_frames
from models.training.job import Job
from tests.support.broker import free_port, wait_for
from tests.support.command import built_once, wayfix
from tests.support.robot import Wire, running

AREA_M2 = 30


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def build(folder):
        wayfix("simulate", "-o", folder, "--area", AREA_M2, "--sensors", "camera,odometry")
        wayfix(
            "train",
            folder / "survey",
            "-o",
            folder / "site.bundle",
            "--option",
            "backbone=tiny",
            "--no-report",
        )

    return built_once(tmp_path_factory, "camera-site", build)


@pytest.fixture(scope="module")
def bundle(folder):
    return load_bundle(folder / "site.bundle")


@pytest.fixture(scope="module")
def later(folder):
    """A take of the later visit: other light, moved furniture, and a route between the surveyed ones."""
    return Survey.open(folder / "test").takes()[0].load()


@pytest.fixture(scope="module")
def scenery():
    return Scenery(Site(0, AREA_M2), TEST_VISIT)


@pytest.fixture
def job(bundle):
    return Job(cache={"backbone": bundle.senses[0].networks["backbone"]})


def standing(scenery, pose, start_s, end_s, names=tuple(YAW_BY_NAME)):
    rng, t = np.random.default_rng(0), np.arange(start_s, end_s, 0.5)
    return [
        Images(
            t=t + 0.11 * n,
            name=name,
            mount=Mount(yaw=YAW_BY_NAME[name]),
            rgb=np.array([scenery.photograph(*pose[:2], pose[2] + YAW_BY_NAME[name], rng) for _ in t]),
        )
        for n, name in enumerate(names)
    ]


def fixes_of(bundle, readings):
    return list(replay(Engine(bundle), in_chunks(readings)))


def errors_m(fixes, take):
    fixes = [fix for fix in fixes if 5 < fix.t < take.truth.t[-1]]
    positions = np.array([(fix.x, fix.y) for fix in fixes], float)
    return np.linalg.norm(positions - take.pose_at(np.array([fix.t for fix in fixes]))[:, :2], axis=1)


def test_it_tracks_a_later_visit_and_beats_the_baselines(folder):
    result = json.loads(wayfix("evaluate", folder / "site.bundle", folder / "test", "--json").stdout)
    assert result["mean"] < result["baselines"]["knn"] < result["baselines"]["centre"]
    assert result["mean"] < 0.3
    assert result["radius95_holds"] >= 0.9
    assert result["radius95_median"] < 0.5


def test_the_live_agent_describes_pictures_between_its_fixes(bundle, later, monkeypatch):
    feeds = [Feed(Stream("camera", CameraSettings(name=name)), Wire) for name in YAW_BY_NAME]
    agent = Agent(Config(site="lab", device="robot1", mqtt=Mqtt(port=free_port())), bundle, feeds)
    ticks, callers, describe = [], [], Backbone.__call__

    def noting(backbone, rgb):
        callers.append({frame.name for frame in traceback.extract_stack()})
        return describe(backbone, rgb)

    class Camera(Part):
        def tick(self, tick):
            if not ticks:
                monkeypatch.setattr(Backbone, "__call__", noting)
            ticks.append(tick)
            if len(ticks) <= 3:
                picture = encode_picture(later.of(Images)[0].rgb[len(ticks), ..., ::-1].copy())
                feeds[0].receive(Chunk(tick.now, picture), tick.now)

    agent.parts.append(Camera())
    with running(agent):
        wait_for(lambda: len(ticks) > 4)
    assert len(callers) == 3
    assert not any("tick" in names for names in callers)
    assert [(len(tick.arrivals), len(tick.readings)) for tick in ticks[:5]] == [(0, 0), *[(1, 1)] * 3, (0, 0)]
    assert ticks[1].fix.sensors == ("camera",)


def test_the_bundle_keeps_under_a_hundredth_of_each_picture(folder, bundle):
    columns = bundle.senses[0].arrays["columns"]
    assert columns[0].nbytes < 120 * 160 * 3 / 100
    assert (folder / "site.bundle").stat().st_size < 1.2e6


def test_one_camera_carries_on_when_the_others_are_covered(bundle, later):
    readings = [
        replace(frames, rgb=np.where((frames.t > 10)[:, None, None, None], np.uint8(9), frames.rgb))
        if frames.name != "left"
        else frames
        for frames in later.of(Images)
    ]
    assert errors_m(fixes_of(bundle, readings + later.of(Odometry)), later).mean() < 0.4


@pytest.mark.parametrize("heading", [0.0, 0.4, 1.9, -2.6])
def test_it_gives_the_heading_whichever_way_the_body_faces(bundle, later, scenery, heading):
    x, y, _ = later.truth.pose[0]
    fix = fixes_of(bundle, standing(scenery, (x, y, heading), 0, 4))[-1]
    assert np.hypot(fix.x - x, fix.y - y) < min(fix.radius95, 0.6)
    assert abs(wrap(fix.heading - heading)) < 0.15


def test_standing_breeds_no_confidence(bundle, later, scenery):
    fixes = [f for f in fixes_of(bundle, standing(scenery, later.truth.pose[0], 0, 60)) if f.t > 5]
    assert fixes[-1].radius95 > 0.9 * fixes[0].radius95
    assert np.ptp([(fix.x, fix.y) for fix in fixes], axis=0).max() < 0.1


def test_a_cover_is_neither_evidence_nor_motion(bundle, later, scenery):
    (frames,) = standing(scenery, later.truth.pose[0], 0, 2, ["front"])
    frames.rgb[1] = 5
    frames.rgb[3] = scenery.view(*later.truth.pose[0] + (0, 0, 1))
    pool = Pool(0, CameraSense(bundle.senses[0], bundle.site), 1.0)
    answers = [at_a_stop(pool, frames[index : index + 1]) for index in range(4)]
    assert answers == [(None, True), (None, False), (False, True), (True, True)]


def at_a_stop(pool, frame):
    """Whether it differs from the earlier frames, if that can be told; and whether it is news."""
    pool.sense.hear(frame)
    pool.gather(frame.t[0])
    look = pool.look()
    pool.add_news()
    return look and look.has_changed, pool.has_news


def test_a_passer_by_in_one_view_is_not_motion(bundle, later, scenery):
    cameras = standing(scenery, later.truth.pose[0], 0, 3)
    pool = Pool(0, CameraSense(bundle.senses[0], bundle.site), 1.0)
    for index, rgb in enumerate(cameras[0].rgb):
        rgb[20:, 20 * index : 20 * index + 40] = 30
        for frames in cameras:
            assert at_a_stop(pool, frames[index : index + 1]) == (False if index else None, True)


def test_unfamiliar_views_are_novel(bundle, later):
    def novelty(frames):
        pool = Pool(0, CameraSense(bundle.senses[0], bundle.site), 1.0)
        for index, now in enumerate(frames.t):
            pool.sense.hear(frames[index : index + 1])
            pool.gather(now)
            assert pool.in_passing(now, index, None, False)
        return pool.novelty

    frames = later.of(Images)[0][:8]
    squares = np.random.default_rng(0).integers(0, 255, (8, 12, 16, 1), np.uint8)
    mosaics = squares.repeat(10, 1).repeat(10, 2).repeat(3, 3)
    assert novelty(frames) < UNFAMILIAR < novelty(replace(frames, rgb=mosaics))


def test_tracking_compares_no_more_views_on_a_larger_site(bundle, later, monkeypatch):
    model, counts, compare = bundle.senses[0], [], Views.compare
    monkeypatch.setattr(Views, "compare", lambda *given: counts.append(len(given[2])) or compare(*given))
    for copies in (20, 200):
        poses = np.concatenate([model.arrays["poses"] + (20 * n, 0, 0) for n in range(copies)])
        views = {"poses": poses, "columns": np.tile(model.arrays["columns"], (copies, 1, 1))}
        sense = CameraSense(replace(model, arrays=model.arrays | views), bundle.site)
        sense.hear(later.of(Images)[0][:1])
        features = {name: rows[0] for name, (_, rows) in sense.take_features(1e9).items()}
        sense.measure(Window(features, Focus(*later.truth.pose[0, :2], 0.8), 1.0))
    assert counts[1] < 1.3 * counts[0]


def test_one_walk_with_one_camera_and_no_heading_is_enough(bundle, later, job):
    (front,) = (frames for frames in later.of(Images) if frames.name == "front")
    truth = replace(later.truth, pose=later.truth.pose * (1, 1, np.nan))
    (model,) = camera.fit([replace(later, readings=[front[::2]], truth=truth)], job)
    fixes = fixes_of(replace(bundle, senses=[model]), [front[1::2]])
    assert errors_m(fixes, later).mean() < 0.6
    assert all(fix.heading is None for fix in fixes)


def test_a_survey_of_one_visit_does_not_disown_a_later_one(folder, bundle, later, job):
    (model,) = camera.fit([Survey.open(folder / "survey").takes()[0].load()], job)
    fixes = fixes_of(replace(bundle, senses=[model]), later.readings)
    assert all(fix.state != "lost" for fix in fixes if fix.t > 5)
    assert errors_m(fixes, later).mean() < 0.3


def test_standing_points_are_enough(bundle, later, scenery, job):
    poses = later.truth.pose[:: len(later.truth) // 3][:3]
    takes = [
        Recording("day", str(n), standing(scenery, pose, 0, 3), point=tuple(pose[:2]))
        for n, pose in enumerate(poses)
    ]
    (model,) = camera.fit(takes, job)
    assert len(model.arrays["poses"]) == 3 * 4
    fix = fixes_of(replace(bundle, senses=[model]), standing(scenery, poses[1], 0, 3))[-1]
    assert np.hypot(fix.x - poses[1, 0], fix.y - poses[1, 1]) < 0.2


def test_a_turn_on_the_spot_keeps_its_views_without_a_heading(later, scenery):
    x, y, _ = later.truth.pose[0]
    turn = Images(t=np.arange(6.0), rgb=np.array([scenery.view(x, y, heading) for heading in range(6)]))
    assert len(collect_frames([Recording("day", "turn", [turn], point=(x, y))]).pictures) == 6


def test_a_survey_of_blank_pictures_is_refused(later, job):
    dark = [replace(frames, rgb=0 * frames.rgb) for frames in later.of(Images)]
    with pytest.raises(UserError, match="Uncover the cameras"):
        camera.fit([replace(later, readings=dark)], job)


def test_a_block_of_a_take_is_embedded_as_the_take_was(later, job):
    backbone([later], job)
    block = later.between(10, 15)
    early = embed(block, block.of(Images)[0], job)
    frames = later.of(Images)[0]
    whole = embed(later, frames, job)
    np.testing.assert_array_equal(whole[(frames.t >= 10) & (frames.t < 15)], early)
    assert whole.shape[:3] == (len(frames), 8, 10)


def test_a_replay_recalls_the_pictures_that_a_fit_described(bundle, later, monkeypatch):
    (model,), frames = bundle.senses, later.of(Images)[0][:1]
    describe = Describer(model.arrays["usual"], model.arrays["projection"])
    (described,) = descriptions(frames.rgb, model.networks["backbone"], describe)
    monkeypatch.delattr(Backbone, "__call__")
    sense = CameraSense(model, bundle.site)
    sense.hear(frames)
    _, (row,) = sense.take_features(0.0)[frames.name]
    np.testing.assert_array_equal(row[: described.size], described.ravel())
