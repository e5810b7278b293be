"""The same run and labels give the same figures, notes and errors, however they come in."""

import json
import random
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import semrecall
from semrecall import InvalidInputError

ODD_IDS = ["7", "007", "7.5", "9", "10", "NA", "null", "true", "1e5", "é", "Z", "a,b", "-2", "x'"]
KINDS = {
    "similarity": lambda cosine: cosine,
    "cosine_distance": lambda cosine: 1 - cosine,
    "squared_l2": lambda cosine: 2 - 2 * cosine,
    "elasticsearch_cosine": lambda cosine: (1 + cosine) / 2,
}
EMPTY = "-1", 0.0
DEPTH = 8


@dataclass(frozen=True)
class Case:
    truth: dict
    run: dict
    """Each query's (id, score) pairs. Equal scores are by descending id, as sorting leaves them."""
    qrels: dict
    options: dict
    numeric: bool


def draw(seed):
    """Scores are sixteenths, so that many tie and float32 holds them exactly."""
    rng, numeric = random.Random(seed), seed % 2 == 0
    docs = [str(n * 3 + 1) for n in range(14)] if numeric else ODD_IDS
    kinds = [rng.choice(list(KINDS)) for _ in "tr"]
    truth, run, qrels = {}, {}, {}
    for query_id in map(str, range(12)):
        cosines = {doc: rng.randrange(6, 15) / 16 for doc in docs}
        best = sorted(docs, key=lambda doc: (cosines[doc], doc), reverse=True)
        kept = sorted(rng.sample(range(12), rng.randint(5, DEPTH)))
        for side, kind, ids in zip(
            (truth, run), kinds, (best[:DEPTH], [best[n] for n in kept]), strict=True
        ):
            side[query_id] = [(doc, KINDS[kind](cosines[doc])) for doc in ids]
            side[query_id] += [EMPTY] * (len(ids) < DEPTH)
        qrels[query_id] = {doc: rng.randrange(4) for doc in rng.sample(docs, 11)}
    truth["0"] = [EMPTY, *truth["0"][:-1]]
    options = {"truth_score_kind": kinds[0], "score_kind": kinds[1], "k": rng.choice([3, 5, 20])}
    return Case(truth, run, qrels, options | {"relevant_from": 2}, numeric)


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


def table(side, ranks=True):
    """Each query's rows are shuffled."""
    rows = [
        {"query_id": query_id, "doc_id": doc, "score": score} | ({"rank": rank} if ranks else {})
        for query_id, hits in side.items()
        for rank, (doc, score) in shuffled(list(enumerate(hits, 1)))
    ]
    return pl.DataFrame(rows)


def arrays(side):
    padded = [hits + [EMPTY] * (DEPTH - len(hits)) for hits in side.values()]
    ids, scores = np.array(padded, dtype=object).transpose(2, 0, 1)
    is_numeric = all(re.fullmatch(r"-1|[1-9]\d*", doc) for doc in ids.flat)
    return scores.astype(np.float32), ids.astype(np.int32 if is_numeric else str)


def each(shape):
    return lambda side: {query_id: shape(hits) for query_id, hits in side.items()}


def columns(hits):
    return {"ids": [doc for doc, _ in hits], "scores": [score for _, score in hits]}


def trec(side):
    return table(side).select("query_id", pl.lit("Q0"), "doc_id", "rank", "score", tag=1)


def rank_llm(side):
    return [
        {"query": {"qid": q}, "candidates": [{"docid": d, "score": s} for d, s in hits]}
        for q, hits in side.items()
    ]


def big_ann(side):
    scores, ids = arrays(side)
    return np.int32(ids.shape).tobytes() + ids.tobytes() + scores.tobytes()


def hdf5(side, path):
    with pytest.importorskip("h5py").File(path, "w") as root:
        root["distances"], root["neighbors"] = arrays(side)


def one_row_a_query(side):
    return pl.DataFrame([{"qid": q, **columns(hits)} for q, hits in side.items()])


def as_json(shape):
    return lambda side, path: path.write_text(json.dumps(shape(side)))


def headerless(frame, path, separator=" "):
    frame.write_csv(path, separator=separator, include_header=False)


JSON_FORMS = {
    "pairs": each(list),
    "hits": each(lambda hits: [{"id": doc, "score": score} for doc, score in hits]),
    "columns": each(columns),
    "scores by id": each(lambda hits: dict(shuffled(hits))),
}
IN_MEMORY = JSON_FORMS | {
    "arrays": arrays,
    "pandas": lambda side: pd.DataFrame(table(side).to_dict(as_series=False)),
    "polars without ranks": lambda side: table(side, ranks=False),
    "one row a query": one_row_a_query,
}
FILES = {f"{name}.json": as_json(shape) for name, shape in JSON_FORMS.items()} | {
    "rank_llm.json": as_json(rank_llm),
    "rows.jsonl": lambda side, path: table(side).write_ndjson(path),
    "rows.csv": lambda side, path: table(side).write_csv(path),
    "unranked.tsv": lambda side, path: table(side, ranks=False).write_csv(path, separator="\t"),
    "rows.parquet": lambda side, path: table(side).write_parquet(path),
    "lists.parquet": lambda side, path: one_row_a_query(side).write_parquet(path),
    "lists.jsonl": lambda side, path: one_row_a_query(side).write_ndjson(path),
    "trec.run": lambda side, path: headerless(trec(side), path),
    "colbert.tsv": lambda side, path: headerless(trec(side).drop("literal", "tag"), path, "\t"),
}
FILES_OF_INTEGERS = {
    "faiss.npz": lambda side, path: np.savez(path, *arrays(side)),
    "big-ann.bin": lambda side, path: path.write_bytes(big_ann(side)),
    "benchmark.hdf5": hdf5,
}


def label_rows(qrels):
    rows = [(q, doc, grade) for q, grades in qrels.items() for doc, grade in grades.items()]
    return pl.DataFrame(rows, ["query_id", "doc_id", "grade"], orient="row")


LABEL_FILES = {
    "json": as_json(dict),
    "qrels": lambda qrels, path: headerless(label_rows(qrels).insert_column(1, pl.lit(0)), path),
    "csv": lambda qrels, path: label_rows(qrels).write_csv(path),
    "jsonl": lambda qrels, path: label_rows(qrels).write_ndjson(path),
    "parquet": lambda qrels, path: label_rows(qrels).write_parquet(path),
}


def ways_in(case, folder):
    """By name, the truth, the run and the labels in one form. The labels' forms take turns."""

    def saved(write, data, name):
        write(data, path := folder / name)
        return path

    labels = [case.qrels, label_rows(case.qrels)]
    labels += [saved(write, case.qrels, f"relevant.{end}") for end, write in LABEL_FILES.items()]
    sides = {"truth": case.truth, "run": case.run}
    forms = {name: list(map(shape, sides.values())) for name, shape in IN_MEMORY.items()}
    for name, write in (FILES | FILES_OF_INTEGERS if case.numeric else FILES).items():
        forms[name] = [saved(write, side, f"{role}.{name}") for role, side in sides.items()]
    forms["mixed"] = [forms["arrays"][0], forms["trec.run"][1]]
    return {name: (*forms[name], labels[n % len(labels)]) for n, name in enumerate(forms)}


def cause(message):
    """Errors name a file by its path and a place by its line, and offer to skip its labels."""
    message = message.partition(", or leave such labels out with")[0]
    message = re.sub(r"/\S*/(truth|run|relevant)\.[\w -]*\.?\w*", r"\1", message)
    return re.sub(r"^(relevant|qrels): .* has 10,", "a label has 10,", message)


def outcome(function, *inputs, **options):
    try:
        return function(*inputs, per_query=True, **options).to_dict()
    except InvalidInputError as error:
        return cause(str(error))


def recalls(truth, run, labels, options):
    return outcome(semrecall.metrics, truth, run, labels, analysis=True, **options)


def request(case, shape):
    sides = {"truth": shape(case.truth), "run": shape(case.run), "relevant": case.qrels}
    return sides | case.options | {"analysis": True, "per_query": True}


@pytest.mark.parametrize("seed", range(6))
def test_every_form_gives_the_same_figures_and_notes(tmp_path, seed):
    case = draw(seed)
    expected = recalls(case.truth, case.run, case.qrels, case.options)
    assert None not in (expected["semantic_recall"]["mean"], expected["tolerant_recall"]["mean"])
    assert expected["recall"]["mean"] < 1
    assert any("The labels list" in note for note in expected["notes"])
    for name, inputs in ways_in(case, tmp_path).items():
        assert recalls(*inputs, case.options) == expected, name


@pytest.mark.parametrize("seed", range(2))
def test_every_form_gives_the_same_classic_measures(tmp_path, seed):
    pytest.importorskip("ir_measures")
    case = draw(seed)
    kind = {"score_kind": case.options["score_kind"]}
    expected = outcome(semrecall.evaluate, case.qrels, case.run, **kind)
    assert 0 < expected["measures"]["nDCG@10"] < 1
    for name, (_, run, labels) in ways_in(case, tmp_path).items():
        assert outcome(semrecall.evaluate, labels, run, **kind) == expected, name


async def test_a_request_and_a_stored_run_give_what_the_function_does(service):
    for case in map(draw, range(4)):
        expected = recalls(case.truth, case.run, case.qrels, case.options)
        for shape in JSON_FORMS.values():
            assert await service.post("/v1/metrics", request(case, shape)) == expected

        queries = [
            {"id": q, "candidates": hits} for q, hits in JSON_FORMS["hits"](case.truth).items()
        ]
        batch = {"queries": queries, "judges": [], "score_kind": case.options["truth_score_kind"]}
        path = "/v1/datasets/" + (await service.post("/v1/batches", batch, wait=60))["dataset"]
        # A dataset has its own rule: what has no label is undecided, so it needs them all.
        grades = {q: dict.fromkeys(dict(case.truth[q]), 0) | case.qrels[q] for q in case.truth}
        labels = {"source": "s", "kind": "human", "relevant_from": 2}
        await service.post(f"{path}/labels", labels | {"labels": label_rows(grades).to_dicts()})
        expected["notes"] = [note for note in expected["notes"] if "labels list" not in note]

        run = {
            "run": JSON_FORMS["scores by id"](case.run),
            "score_kind": case.options["score_kind"],
        }
        await service.call("PUT", f"{path}/runs/stored", run)
        for given in run, {"run": "stored"}:
            asked = {"k": case.options["k"], "analysis": True, "per_query": True}
            found = await service.post(f"{path}/metrics", given | asked)
            assert {name: found[name] for name in expected} == expected


def with_options(**options):
    return lambda case: replace(case, options=case.options | options)


FAULTS = {
    "lists none of the pairs": lambda case: replace(case, qrels={"0": {"other": 2}}),
    "off the scale": lambda case: replace(case, qrels=case.qrels | {"3": {"stray": 10}}),
    "say from which one": with_options(relevant_from=None),
    "has only the grades": with_options(relevant_from=4),
    "shares no document id": lambda case: replace(
        case, run=each(lambda hits: [(f"99{n}", 0.5) for n in reversed(range(8))])(case.run)
    ),
    "is impossible for": lambda case: replace(
        with_options(truth_score_kind="elasticsearch_cosine")(case),
        truth=each(lambda hits: [(doc, 20.0 - n) for n, (doc, _) in enumerate(hits)])(case.truth),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_every_way_in_gives_the_same_error(tmp_path, service, fault):
    case = FAULTS[fault](draw(0))
    expected = recalls(case.truth, case.run, case.qrels, case.options)
    assert fault in expected
    for name, inputs in ways_in(case, tmp_path).items():
        assert recalls(*inputs, case.options) == expected, name
    assert cause(await service.post("/v1/metrics", request(case, each(list)), 422)) == expected


def test_scores_that_contradict_their_kind_are_refused_in_every_form(tmp_path, monkeypatch):
    # Without ranks it shows only if the hits come best first, as they do from a search.
    monkeypatch.setitem(globals(), "shuffled", list)
    case = draw(0)
    rising = each(lambda hits: [(doc, n / 16) for n, (doc, _) in enumerate(hits)])(case.run)
    case = replace(with_options(score_kind="similarity")(case), run=rising)
    errors = {recalls(*inputs, case.options) for inputs in ways_in(case, tmp_path).values()}
    assert len(errors) == 1
    assert errors.pop().startswith("run: query '0': the scores rise down the list")


def test_equal_scores_keep_a_given_order_except_in_a_trec_run(tmp_path):
    pytest.importorskip("ir_measures")
    hits = {"0": [("3", 0.75), ("10", 0.5), ("9", 0.5)]}
    case = Case(hits, hits, {"0": {"9": 1}}, {}, numeric=True)
    found = {
        name: semrecall.evaluate(labels, run, "RR")
        for name, (_, run, labels) in ways_in(case, tmp_path).items()
    }
    by_id = {name for name, result in found.items() if result.measures["RR"] == 1 / 2}
    has_no_ranks = {"scores by id", "scores by id.json", "polars without ranks", "unranked.tsv"}
    assert by_id == has_no_ranks | {"trec.run", "colbert.tsv", "mixed"}
    assert all(found[name].measures["RR"] == 1 / 3 for name in found.keys() - by_id)
    assert "descending id" in found["trec.run"].notes[0]


@pytest.mark.parametrize("as_files", [False, True])
class TestDictionariesAndTheirFiles:
    @pytest.fixture
    def metrics(self, tmp_path, as_files):
        def metrics(*inputs, **options):
            paths = [tmp_path / f"{n}.json" for n in range(len(inputs))]
            for path, data in zip(paths, inputs, strict=True):
                path.write_text(json.dumps(data))
            return semrecall.metrics(*(paths if as_files else inputs), **options)

        return metrics

    def test_a_tie_at_the_cut_goes_by_descending_id(self, metrics):
        truth, run = {"q": {"a": 0.9, "b": 0.8}}, {"q": {"a": 0.9, "b": 0.5, "z": 0.5}}
        assert metrics(truth, run, {"q": ["b"]}, k=2).semantic_recall.mean == 0

    def test_four_distances_need_their_kind(self, metrics):
        distances = {"q": {"a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4}}
        with pytest.raises(InvalidInputError, match="needs a `score_kind`"):
            metrics(distances, {"q": ["a"]}, k=1)
        assert metrics(distances, {"q": ["a"]}, k=1, score_kind="l2").recall.mean == 1

    def test_a_stray_grade_is_accepted_on_a_scale_that_has_it(self, metrics):
        truth, grades = {"q": [0, 1]}, {"q": {n: n % 4 for n in range(200)} | {0: 10}}
        with pytest.raises(InvalidInputError, match="has 10, off the scale"):
            metrics(truth, truth, grades, relevant_from=2)
        result = metrics(truth, truth, grades, relevant_from=2, scale=range(11))
        assert result.semantic_recall.mean == 1

    def test_a_run_given_as_labels_does_not_pass_for_ratings(self, metrics):
        run = {"q": {"a": 0.8312, "b": 0.75}}
        with pytest.raises(InvalidInputError, match=r"0\.8312.* whole number"):
            metrics(run, run, run, relevant_from=0.5)

    def test_an_empty_slot_is_no_part_of_the_share_listed(self, metrics):
        result = metrics({"q": [-1, "a", "b"]}, {"q": ["a", "z"]}, {"q": {"b": 1}}, k=2)
        assert "The labels list 50.0% of the exact top-2" in result.notes[-1]


async def test_fractional_ratings_give_one_answer_in_every_form(tmp_path, service):
    pytest.importorskip("ir_measures")
    case = with_options(relevant_from=0.5)(draw(0))
    whole = recalls(case.truth, case.run, case.qrels, case.options | {"relevant_from": 2})
    rated = each(lambda grades: {doc: grade / 4 for doc, grade in grades.items()})(case.qrels)
    frame = label_rows(rated).rename({"grade": "rating"})
    frame.write_csv(tmp_path / "rated.csv")
    (tmp_path / "rated.json").write_text(json.dumps(rated))
    kind = {"score_kind": case.options["score_kind"]}
    gains = semrecall.evaluate(case.qrels, case.run, "nDCG@10", **kind).measures
    for labels in rated, frame, tmp_path / "rated.csv", tmp_path / "rated.json":
        assert recalls(case.truth, case.run, labels, case.options) == whole
        found = semrecall.evaluate(labels, case.run, "nDCG@10", **kind)
        assert found.measures == pytest.approx(gains)
    body = request(replace(case, qrels=rated), each(list))
    assert await service.post("/v1/metrics", body) == whole
