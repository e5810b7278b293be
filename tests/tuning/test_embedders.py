import base64
import json
import shutil
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

from semrecall import ConflictError, InvalidInputError, SetupError
from semrecall.client.display import Display
from semrecall.config import parse_config
from semrecall.judges import provider_catalog, retry
from semrecall.judges.local_catalog import ENGLISH, FILES
from semrecall.schemas.batches import Caps
from semrecall.tuning.embedders.choosing import open_embedder
from semrecall.tuning.opening import Inputs
from semrecall.tuning.user_function import load_function
from tests.loopback import Provider

TEXTS = [f"passage number {n}" for n in range(70)]
KEY = "sk-dummy-0123456789abcdef"
BEES = "Bees make honey from the nectar of flowers, and wax to build their combs."


def vector(text):
    return np.random.default_rng(zlib.crc32(text.encode())).random(6, np.float32)


def expected(texts):
    return np.array([vector(text) for text in texts])


class EmbeddingServer(Provider):
    """Ignores `dimensions`, as llama.cpp does. `fail` may give a status and a message."""

    def reset(self):
        self.requests, self.texts, self.fail = [], [], lambda texts, headers: None
        self.tokens_each = 4
        return self

    async def _handle(self, request):
        body = await request.json()
        google = request.path.endswith(":batchEmbedContents")
        parts = [one["content"]["parts"] for one in body.get("requests", ())]
        texts = [part["text"] for (part,) in parts] if google else body["input"]
        self.requests.append((request.path_qs, request.headers, body))
        if failure := self.fail(texts, request.headers):
            return web.json_response({"error": {"message": failure[1]}}, status=failure[0])
        self.texts += texts
        rows, tokens = expected(texts).tolist(), self.tokens_each * len(texts)
        if google:
            usage = {"promptTokenCount": tokens}
            found = [{"values": row} for row in rows]
            return web.json_response({"embeddings": found, "usageMetadata": usage})
        if body.get("encoding_format") == "base64":
            rows = [base64.b64encode(row.tobytes()).decode() for row in expected(texts)]
        data = [{"index": index, "embedding": row} for index, row in enumerate(rows)]
        return web.json_response({"data": data[::-1], "usage": {"prompt_tokens": tokens}})


@pytest.fixture(scope="module")
def running():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def server(running):
    return running.reset()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("semrecall.tuning.embedders.embedder.user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(retry, "FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("MY_KEY", KEY)


def configured(caps=None, **table):
    lines = (f"{key} = {json.dumps(value)}" for key, value in table.items() if value is not None)
    Path("semrecall.toml").write_text("\n".join(["[embedders.mine]", *lines]))
    return open_embedder("mine", Display(True), caps=caps)


def hosted(server, caps=None, **table):
    usual = {"provider": "openai", "model": "m", "base_url": server.url, "api_key_env": "MY_KEY"}
    return configured(caps, **usual | table)


@pytest.mark.parametrize(
    ("provider", "path", "header"),
    [
        ("openai", "/embeddings", "Authorization"),
        ("azure", "/openai/v1/embeddings", "api-key"),
        ("gemini", "/v1beta/models/gemini-embedding-2:batchEmbedContents", "x-goog-api-key"),
    ],
)
def test_each_provider_gives_each_text_its_vector(server, capsys, provider, path, header):
    embedder = hosted(server, provider=provider, model="gemini-embedding-2")
    assert (embedder.passages(TEXTS) == expected(TEXTS)).all()
    assert {(sent, KEY in headers[header]) for sent, headers, _ in server.requests} == {
        (path, True)
    }
    assert "Used: 3 calls, 280 tokens" in capsys.readouterr().err


def test_gemini_is_told_the_task_and_the_dimensions(server):
    embedder = hosted(server, provider="gemini", dimensions=4)
    embedder.queries(["a"]), embedder.passages(["a"])
    sent = [body["requests"][0] for *_, body in server.requests]
    assert [(one["taskType"], one["outputDimensionality"]) for one in sent] == [
        ("RETRIEVAL_QUERY", 4),
        ("RETRIEVAL_DOCUMENT", 4),
    ]


def test_provider_and_model_take_the_usual_key_and_the_listed_price(server, monkeypatch, capsys):
    traits = provider_catalog.Traits(server.url, "MY_KEY")
    monkeypatch.setitem(provider_catalog.PROVIDERS, "openai", traits)
    embedder = open_embedder("openai/text-embedding-3-small", Display(True), caps=Caps(1.0))
    embedder.passages(["word " * 200_000])
    assert "Estimate: 1 call, 250,000 tokens, $0.0050\n" in capsys.readouterr().err
    assert embedder.caps_left().max_cost_usd == pytest.approx(1 - 4 * 0.02e-6, abs=1e-12)


def test_calls_without_a_token_count_hold_the_cap_but_are_not_reported_as_spent(
    server, monkeypatch, capsys
):
    server.tokens_each, traits = 0, provider_catalog.Traits(server.url, "MY_KEY")
    monkeypatch.setitem(provider_catalog.PROVIDERS, "openai", traits)
    embedder = open_embedder("openai/text-embedding-3-small", Display(True), caps=Caps(1.0))
    embedder.passages(["word"])
    assert "Used: 1 call, cost unknown" in capsys.readouterr().err
    assert embedder.caps_left().max_cost_usd == pytest.approx(1 - 1028 * 0.02e-6, abs=1e-12)


def test_an_edit_embeds_only_what_changed(server):
    hosted(server).passages([*TEXTS, *TEXTS])
    edited = ["new", *TEXTS[::-1], ""]
    found = hosted(server, concurrency=1).to_file("passage", lambda: edited)
    assert sorted(server.texts) == sorted([*TEXTS, "new"])
    assert (found[:-1] == expected(edited[:-1])).all()
    assert not found[-1].any()


@pytest.mark.parametrize(
    "change", [{"model": "other"}, {"revision": 1}, {"dimensions": 4}, {"passage_prefix": "p: "}]
)
def test_another_setting_gets_no_vector_of_the_old_one(server, change):
    hosted(server).passages(["a"])
    hosted(server, **change).passages(["a"])
    assert len(server.texts) == 2


def test_prefixes_and_cuts_reach_the_model(server):
    e5 = hosted(server, model="intfloat/e5-small-v2", max_chars=3)
    e5.queries(["a"]), e5.passages(["abcdef"])
    hosted(server, model="intfloat/e5-small-v2", query_prefix="").queries(["a"])
    assert server.texts == ["query: a", "passage: abc", "a"]


def test_dimensions_hold_on_a_server_that_ignores_them(server):
    start = vector("a")[:4]
    assert hosted(server, dimensions=4).queries(["a"])[0] == pytest.approx(
        start / np.linalg.norm(start)
    )
    assert server.requests[0][2]["dimensions"] == 4
    with pytest.raises(InvalidInputError, match="dimensions = 7, but its model gives only 6"):
        hosted(server, dimensions=7, concurrency=1).passages(TEXTS)
    assert len(server.requests) == 2


def test_an_estimate_above_the_cap_buys_nothing(server):
    with pytest.raises(ConflictError, match=r"about 3 calls, 297 tokens, \$2.97, and pass"):
        hosted(server, Caps(2), **{"prices.input": 1e4}).passages(TEXTS)
    with pytest.raises(ConflictError, match="`max_calls`, which is 2"):
        hosted(server, Caps(max_calls=2)).passages(TEXTS)
    with pytest.raises(InvalidInputError, match="price of openai/m is unknown"):
        hosted(server, Caps(3)).passages(TEXTS)
    assert server.requests == []


def test_a_corpus_too_dear_stops_truth_before_the_queries_are_bought(server):
    embedder = hosted(server, Caps(max_calls=2))
    inputs = Inputs(queries={"q": "a"}, corpus={text: text for text in TEXTS}, embedder=embedder)
    with pytest.raises(ConflictError, match="about 3 calls"):
        inputs.from_files(Display(False))
    assert server.requests == []


def test_the_cap_holds_with_calls_in_flight_and_a_higher_one_goes_on(server):
    # A call of 32 costs $1.28, and could cost over $15.
    with pytest.raises(ConflictError, match="next call could pass") as stop:
        hosted(server, Caps(16), **{"prices.input": 1e4}).passages(TEXTS[:64])
    assert (stop.value.code, len(server.texts)) == ("stopped", 32)
    hosted(server, Caps(16), **{"prices.input": 1e4}).passages(TEXTS[:64])
    assert sorted(server.texts) == sorted(TEXTS[:64])


def test_faults_are_retried_and_too_large_a_call_is_halved(server):
    faults = iter([(429, "slow down"), (500, "oops")])
    server.fail = lambda texts, _: next(faults, None) or (len(texts) > 8 and (413, "too many"))
    assert (hosted(server).passages(TEXTS) == expected(TEXTS)).all()
    assert sorted(server.texts) == sorted(TEXTS)


def test_a_failure_keeps_what_was_bought_and_shows_neither_key_nor_text(server):
    said = f"key {KEY} exceeds the context length in {TEXTS[40]}"
    server.fail = lambda texts, _: TEXTS[40] in texts and (400, said)
    with pytest.raises(ConflictError, match=r"max_chars.*key \[key\] exceeds .*\[text\]"):
        hosted(server).passages(TEXTS)
    server.fail = lambda *_: None
    hosted(server).passages(TEXTS)
    assert sorted(server.texts) == sorted(TEXTS)


def test_an_expired_key_is_renewed_by_its_command(server):
    server.fail = lambda _, headers: headers["Authorization"] == "Bearer 1" and (401, "expired")
    command = ["sh", "-c", "echo >> runs; grep -c '' runs"]
    assert len(hosted(server, api_key_env=None, api_key_command=command).passages(TEXTS)) == 70
    assert Path("runs").read_text() == "\n\n"


FUNCTION = """
import os
seen = []
def embed(texts, kind):
    seen.extend(texts)
    print("chatter")
    return [[len(text), kind == "query", float(os.environ["LAST"])] for text in texts]
"""


def test_a_function_is_cached_until_it_gives_other_vectors(monkeypatch, capsys):
    def embedded(texts):
        return open_embedder("my.py:embed", Display(False)).to_file("passage", lambda: texts)

    Path("my.py").write_text(FUNCTION)
    monkeypatch.setenv("LAST", "0")
    embedded(["a", "bb"])
    assert embedded(["a", "bb", "ccc"]).tolist() == [[1, 0, 0], [2, 0, 0], [3, 0, 0]]
    assert load_function("my.py:embed").__globals__["seen"] == ["a", "bb", "bb", "ccc"]
    monkeypatch.setenv("LAST", "5")
    embedded(["dddd"])
    assert embedded(["dddd", "bb"]).tolist() == [[4, 0, 5], [2, 0, 5]]
    Path("my.py").write_text(FUNCTION.replace("len(text)", "len(text) ** 2"))
    assert embedded(["a", "bb"]).tolist() == [[1, 0, 5], [4, 0, 5]]
    assert open_embedder("my.py:embed", Display(False)).queries(["a"]).tolist() == [[1, 1, 5]]
    assert capsys.readouterr().out == ""


def test_functions_of_one_name_share_no_vectors():
    for value in (1, 1.01):
        embedder = open_embedder(lambda texts, v=value: [[v]] * len(texts), Display(False))
        assert embedder.to_file("query", lambda: ["a"])[0, 0] == np.float32(value)


@pytest.mark.parametrize(
    ("choice", "source", "cause"),
    [
        ("my.py", "", "name a function as FILE.py:FUNCTION"),
        ("absent.py:f", "", "absent.py: No such file"),
        ("my.py:g", "def f(texts): ...", "no function 'g'; it has f"),
        ("my.py:f", "\nimport absent", "raised ModuleNotFoundError at my.py, line 2"),
        ("my.py:f", "def f(texts):\n  1 / 0", "f raised ZeroDivisionError at my.py, line 2"),
        ("my.py:f", "def f(text): return [1, 2]", r"for 2 this one returned .* shape \(2,\)"),
        ("my.py:f", "def f(texts): pass", "returned NoneType"),
        ("my.py:f", "def f(texts): return [[1], [float('nan')]]", "NaN or infinity for 'b'"),
        ("klingon", "", "no embedder is named 'klingon'"),
        ("anthropic/x", "", "one of openai, azure, gemini, local"),
        ("sentence-transformers/all-MiniLM-L6-v2", "", "local/sentence-transformers/all-Mini"),
    ],
)
def test_a_wrong_choice_or_function_is_named(choice, source, cause):
    Path("my.py").write_text(source)
    with pytest.raises(InvalidInputError, match=cause):
        open_embedder(choice, Display(False)).passages(["a", "b"])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('provider = "openai"\nmodel = "m"\npack = 2', "`pack` is not a setting of this embedder"),
        ('provider = "local"\nmodel = "english"\nbase_url = "x"', "`base_url` is not a setting"),
        ('provider = "openai"\nmodel = "m"\nbase_url = "x"', "embedders.e.base_url: must be a URL"),
        ('provider = "openai"\nmodel = "m"\ndimensions = 0', "embedders.e.dimensions"),
    ],
)
def test_a_wrong_table_is_refused(table, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_config(f"[embedders.e]\n{table}")


# The values below are those of sentence-transformers, and for MPNet of transformers.


def test_a_local_model_gives_its_published_vectors_and_fewer_dimensions_cost_nothing(capsys):
    name = ENGLISH.checkpoint.repository
    whole = open_embedder(f"local/{name}", Display(False)).passages([BEES])[0]
    assert whole[:4] == pytest.approx([-0.0496, -0.0179, 0.0473, 0.0113], abs=1e-4)
    short = configured(provider="local", model=name, dimensions=128).passages([BEES])[0]
    assert short == pytest.approx(whole[:128] / np.linalg.norm(whole[:128]))
    assert "Embedding" not in capsys.readouterr().err


def write_model(folder, pooling, steps=("Pooling",), files=("tokenizer.json",)):
    (folder / "pool").mkdir(parents=True, exist_ok=True)
    modules = [{"type": f"x.{step}", "path": "pool"} for step in ("Transformer", *steps)]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "pool/config.json").write_text(json.dumps(pooling))
    source = ENGLISH.checkpoint
    for name in files:
        found = hf_hub_download(source.repository, name, revision=source.commit)
        shutil.copyfile(found, folder / name)


def test_a_folders_own_pooling_and_prompts_count_and_unknown_steps_are_refused():
    def embedded(pooling, *steps):
        write_model(Path("tuned"), pooling, steps, files=())
        return open_embedder("local/tuned", Display(False))

    write_model(Path("tuned"), {}, files=FILES)
    Path("tuned/config_sentence_transformers.json").write_text('{"prompts": {"query": "q: "}}')

    first = embedded({"pooling_mode_cls_token": True}, "Pooling").passages([BEES])
    assert first[0, :4] == pytest.approx([-0.4136, -0.069, 0.589, -0.1259], abs=1e-4)
    largest = embedded({"pooling_mode": "max"}, "Pooling")
    assert largest.passages([BEES])[0, :4] == pytest.approx(
        [0.3542, 0.2026, 0.9176, 0.5085], abs=1e-4
    )
    assert largest.queries([BEES]) == pytest.approx(largest.passages([f"q: {BEES}"]))
    with pytest.raises(SetupError, match="modules are Transformer, Pooling, Dense"):
        embedded({"pooling_mode": "mean"}, "Pooling", "Dense").queries(["a"])
    with pytest.raises(SetupError, match="pooling is 'lasttoken'"):
        embedded({"pooling_mode": "lasttoken"}, "Pooling").queries(["a"])


def write_small_mpnet(folder, width=8):
    """With random weights, as the smallest published one has 400 MB."""
    layer = "encoder.layer.0"
    dense = [f"attention.attn.{part}" for part in "qkvo"] + ["intermediate.dense", "output.dense"]
    norms = ["embeddings", f"{layer}.attention", f"{layer}.output"]
    shapes = {f"{layer}.{name}": (width, width) for name in dense}
    shapes |= {f"{name}.LayerNorm": (width,) for name in norms}
    shapes = {f"{n}.weight": s for n, s in shapes.items()} | {f"{n}.bias": width for n in shapes}
    shapes["embeddings.word_embeddings.weight"] = (30522, width)
    shapes["embeddings.position_embeddings.weight"] = (66, width)
    shapes["encoder.relative_attention_bias.weight"] = (32, 2)
    random = np.random.default_rng(0)
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    config = {"model_type": "mpnet", "hidden_act": "gelu", "layer_norm_eps": 1e-5}
    config |= {"hidden_size": width, "intermediate_size": width, "vocab_size": 30522}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"max_position_embeddings": 66, "pad_token_id": 1}
    write_model(folder, {"pooling_mode": "mean"})
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")


def test_mpnet_has_both_kinds_of_position():
    write_small_mpnet(Path("small"))
    found = open_embedder("local/small", Display(False)).passages([BEES, BEES * 9])
    assert found[:, 0] == pytest.approx([-1.602, -1.6318], abs=1e-4)


def test_beside_the_corpus_vectors_it_embeds_only_queries_and_is_checked(server):
    texts = dict(zip(TEXTS, TEXTS, strict=True))
    given = {"queries": {"q": TEXTS[3]}, "corpus": texts, "metric": "l2"}
    inputs = Inputs(**given, corpus_vectors=expected(TEXTS), embedder=hosted(server))
    assert (inputs.from_files(Display(False)).queries == expected(TEXTS)[3]).all()
    assert len(server.texts) < len(TEXTS) / 2
    with pytest.raises(InvalidInputError, match="did not fill"):
        replace(inputs, corpus_vectors=-expected(TEXTS)).from_files(Display(False))
