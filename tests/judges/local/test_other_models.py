"""Cross-encoders that are not built in: from Hugging Face by name, or from a folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors import TensorSpec, serialize
from safetensors.numpy import load_file, save_file

from semrecall.config import load_config
from semrecall.core.data.answers import Pair
from semrecall.core.errors import SetupError
from semrecall.judges.config import JudgeConfig
from semrecall.judges.fingerprint import entrypoint
from semrecall.judges.local import cache
from semrecall.judges.local.judge import load
from semrecall.judges.local_catalog import CROSS_ENCODER, FILES, LATEST, Checkpoint, LocalModel

PUBLISHED = CROSS_ENCODER.checkpoint
PAIR = Pair(
    "What do bees make?",
    "Bees make honey from the nectar of flowers, and wax to build their combs.",
)
SCORE = pytest.approx(8.72, abs=0.3)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / "cache")
    (folder := tmp_path / "my models" / "tuned").mkdir(parents=True)
    for name in FILES:
        source = hf_hub_download(PUBLISHED.repository, name, revision=PUBLISHED.commit)
        shutil.copyfile(source, folder / name)
    return folder


def judge(model, cutoff=0):
    return JudgeConfig(provider="local", model=str(model), cutoff=cutoff)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_folder_is_found_from_the_configuration_file_and_graded_by_its_cutoff(folder, tmp_path):
    table = '[judges.mine]\nprovider = "local"\nmodel = "my models/tuned"\ncutoff = 9.5\n'
    (tmp_path / "semrecall.toml").write_text(table)
    model = load_config(tmp_path / "semrecall.toml").judge("mine").local_model
    answer, thai = load(model).answer([PAIR, Pair("ผึ้งผลิตอะไร", "น้ำผึ้ง")])
    assert (answer.score, answer.grade, answer.model) == (SCORE, 0, "tuned")
    assert thai.error == "unsupported_language"


def test_folder_keeps_its_labels_when_it_moves_and_not_when_its_model_changes(folder, tmp_path):
    before = judge(folder)
    moved = Path(shutil.copytree(folder, tmp_path / "tuned"))
    assert entrypoint(judge(moved, cutoff=3)) == entrypoint(before)
    edit_config(folder, layer_norm_eps=1e-5)
    assert entrypoint(judge(folder)) != entrypoint(before)
    with pytest.raises(SetupError, match="changed while in use"):
        load(before.local_model)


def test_labels_of_a_model_without_a_pinned_commit_name_the_one_that_gave_them(folder):
    assert judge("owner/name").local_model.checkpoint == Checkpoint("owner/name", LATEST)
    assert judge(f"{PUBLISHED.repository}@{PUBLISHED.commit}").local_model.checkpoint == PUBLISHED
    (answer,) = load(LocalModel("m", Checkpoint(PUBLISHED.repository, LATEST), 0)).answer([PAIR])
    commit = Path(hf_hub_download(PUBLISHED.repository, "config.json")).parent.name
    assert answer.model == f"{PUBLISHED.repository}@{commit[:12]}"


def test_two_classes_bfloat16_and_few_positions_score_as_the_original(folder):
    weights = load_file(folder / "model.safetensors")
    for name in ("classifier.weight", "classifier.bias"):
        weights[name] = np.concatenate([weights[name], 2 * weights[name]])
    positions = "bert.embeddings.position_embeddings.weight"
    weights[positions] = weights[positions][:64]
    halves = {
        name: (tensor.view(np.uint32) >> 16).astype(np.uint16)
        for name, tensor in weights.items()
        if tensor.dtype == np.float32
    }
    specs = {
        name: TensorSpec(
            dtype="bfloat16", shape=it.shape, data_ptr=it.ctypes.data, data_len=it.nbytes
        )
        for name, it in halves.items()
    }
    (folder / "model.safetensors").write_bytes(serialize(specs))
    long = Pair(PAIR.query, f"{PAIR.passage} " * 9)
    short, in_pieces = load(judge(folder).local_model).answer([PAIR, long])
    assert (short.score, in_pieces.grade) == (SCORE, 1)


def test_model_that_cannot_be_a_judge_is_refused_with_the_cause(folder):
    weights = load_file(folder / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "classifier" not in k}, folder / FILES[-1])
    with pytest.raises(SetupError, match="it is not a cross-encoder"):
        load(judge(folder).local_model)
    edit_config(folder, model_type="deberta-v2")
    with pytest.raises(SetupError, match=r"model_type is 'deberta-v2'.*rerank"):
        load(judge(folder).local_model)
