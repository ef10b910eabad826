"""The pretrained backbone, against a plain NumPy twin of the whole published network."""

import cv2
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file, save_file

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Images
from models.recording import Recording
from models.senses.camera.backbone import Backbone, standardise
from models.training.camera import efficientnet
from models.training.camera.backbone import backbone
from models.training.job import Job

BOW_TIE, MILITARY_UNIFORM = 457, 652  # what the portrait's sitter wears, among ImageNet's classes


def twin(weights, x):
    """The output of each stage, and the class scores."""

    def layer(x, name, norm, stride=1, relu=True):
        kernel = weights[f"{name}.weight"]
        size = kernel.shape[-1]
        padded = np.pad(x, [(size // 2, size // 2)] * 2 + [(0, 0)])
        windows = sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]
        if name.endswith("dw"):
            x = np.einsum("yxcij,cij->yxc", windows, kernel[:, 0])
        else:
            x = np.tensordot(windows, kernel, ((2, 3, 4), (1, 2, 3)))
        x = (x - weights[f"{norm}.running_mean"]) / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        x = x * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]
        return x.clip(0, 6) if relu else x

    x = layer(layer(x, "conv_stem", "bn1", 2), "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    stages = [x := layer(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2", relu=False)]
    for stage, stride in enumerate([2, 2, 2, 1, 2, 1], start=1):
        for name in sorted({key[:10] for key in weights if key.startswith(f"blocks.{stage}.")}):
            y = layer(x, f"{name}.conv_pw", f"{name}.bn1")
            y = layer(y, f"{name}.conv_dw", f"{name}.bn2", stride if name.endswith("0") else 1)
            y = layer(y, f"{name}.conv_pwl", f"{name}.bn3", relu=False)
            x = x + y if x.shape == y.shape else y
        stages.append(x)
    return stages, weights["classifier.weight"] @ layer(x, "conv_head", "bn2").mean((0, 1)) + weights[
        "classifier.bias"
    ]


def survey_of(pictures):
    return [
        Recording("day", "walk", [Images(t=np.arange(len(pictures), dtype=float), rgb=np.array(pictures))])
    ]


def test_the_port_equals_the_published_network_and_survives_int8():
    try:
        folder = efficientnet.download()
    except UserError as error:
        pytest.skip(str(error))
    weights = load_file(folder / efficientnet.WEIGHTS_FILE)
    portrait = cv2.imread(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))[..., ::-1]
    photo = cv2.resize(portrait, (224, 224), interpolation=cv2.INTER_AREA)
    scores = twin(weights, (photo / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))[1]
    assert {BOW_TIE, MILITARY_UNIFORM} <= set(scores.argsort()[-5:])

    frame, *others = (
        cv2.resize(portrait[top : top + 384], (160, 120), interpolation=cv2.INTER_AREA)
        for top in range(0, 210, 30)
    )
    expected = twin(weights, standardise(frame))[0][len(efficientnet.STAGES)]
    ported = efficientnet.load(folder)(standardise(frame)[None]).numpy()[0]
    np.testing.assert_allclose(ported, expected, atol=2e-3)

    int8 = Backbone(backbone(survey_of(others), Job(options={"backbone": str(folder)})))(frame)
    assert np.vdot(int8, expected) / np.linalg.norm(int8) / np.linalg.norm(expected) > 0.98


@pytest.mark.parametrize("content", ["nothing", "text", "other weights"])
def test_a_folder_without_the_weights_is_refused(tmp_path, content):
    path = tmp_path / efficientnet.WEIGHTS_FILE
    if content == "text":
        path.write_text("<html>")
    elif content == "other weights":
        save_file({"conv1.weight": np.zeros(3, np.float32)}, path)
    with pytest.raises(UserError, match="is missing or is not the weights of timm/"):
        backbone(survey_of(np.zeros((1, 120, 160, 3), np.uint8)), Job(options={"backbone": str(tmp_path)}))


def test_being_offline_names_the_cure(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(UserError, match="--option backbone=FOLDER"):
        efficientnet.download()
