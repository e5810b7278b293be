"""From labelled pairs in any form to a check of the judges, and seeing it through."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median
from typing import Any, TypedDict, cast

from pydantic import ValidationError

from semrecall.client.batches import Batches
from semrecall.client.upload import prepare
from semrecall.client.wire import given, parse
from semrecall.core.advice import read_by, reword
from semrecall.core.data.candidates import CandidatesFile
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.rubric import GRADED
from semrecall.core.errors import InvalidInputError, SemrecallError
from semrecall.core.review.judge_check import JudgeCheck
from semrecall.core.wording import counted
from semrecall.inputs.labels import QrelsLike, to_qrels
from semrecall.inputs.runs import to_run
from semrecall.inputs.values import is_frame, is_path
from semrecall.schemas.batches import BatchRequest
from semrecall.schemas.judge_check import DEFAULT_SAMPLE, MOST_PAIRS, CheckEstimate, Probe

_PATH = "/v1/judges/check"


class CheckOptions(TypedDict, total=False):
    """The settings of POST /v1/judges/check, and labels or texts that come apart from the pairs."""

    dataset: str | None
    judges: Sequence[str] | None
    rubrics: Sequence[str | Mapping[str, Any]] | None
    probes: Sequence[Probe] | None
    relevant_from: float | None
    sample: int | None
    max_cost_usd: float | None
    max_calls: int | None

    qrels: QrelsLike | None
    queries: object
    corpus: object


@dataclass(frozen=True)
class Pairs:
    """Texts and people's labels, as read."""

    candidates: CandidatesFile
    qrels: Qrels | None
    all_labelled: bool = False
    """The pairs are those of the labels, and not a search's."""


def with_texts_of(
    qrels: Qrels, queries: object, corpus: object, columns: Mapping[str, str] | None = None
) -> Pairs:
    from semrecall.inputs.texts import with_texts

    if queries is None or corpus is None:
        raise InvalidInputError("the labels have only ids, so give `queries` and a `corpus` too")
    run = to_run({query: list(docs) for query, docs in qrels.to_dict().items()}, "qrels")
    return Pairs(
        with_texts([run], queries, corpus, skip_dangling=True, columns=columns), qrels, True
    )


@dataclass
class Check:
    batches: Batches
    body: dict[str, Any]
    notes: list[str] = field(default_factory=list)

    @classmethod
    async def of(
        cls, batches: Batches, pairs: object, options: CheckOptions, judges: Sequence[str] | None
    ) -> "Check":
        """`judges` are the client's."""
        body = given({"judges": judges}) | given(options)
        for name in ("judges", "rubrics", "probes"):
            if isinstance(body.get(name), str | Mapping):
                body[name] = [body[name]]
        apart = [body.pop(name, None) for name in ("qrels", "queries", "corpus")]
        check = cls(batches, body)
        if pairs is not None or apart[0] is not None:
            await asyncio.to_thread(lambda: check._add(_read(pairs, *apart)))
        return check

    async def estimate(self) -> CheckEstimate:
        found = parse(CheckEstimate, await self._post(dry_run=True))
        price = "an unknown price" if found.cost_usd is None else f"${found.cost_usd:.4f}"
        takes = (
            f"takes up to {counted(found.calls, 'call')} at {price}, not counting a model's "
            "thinking"
        )
        self.batches.connection.display.say(
            f"Trying {', '.join(found.judges)} on {counted(found.pairs, 'pair')} "
            f"{'costs nothing' if found.cost_usd == 0 else takes}."
        )
        return found

    async def run(self) -> JudgeCheck:
        if self.batches.connection.display.shown:
            await self.estimate()
        reply = await self._post()
        while ids := reply.get("batch_ids"):
            parts = [self.batches.started(batch) for batch in reply["open"]]
            try:
                if embedded := self.batches.connection.embedded:
                    await embedded.work()
                await self.batches.follow(parts)
            except BaseException:
                await self._give_up([str(part.id) for part in parts], ids)
                raise
            finally:
                # They cannot be resumed, so nobody is to be told to.
                self.batches.unfinished[:] = set(self.batches.unfinished) - {p.id for p in parts}
            reply = await self._post(batch_ids=ids)
        result = parse(JudgeCheck, reply)
        result.notes[:] = [reword(note, "python") for note in (*self.notes, *result.notes)]
        return result

    async def _give_up(self, open_ids: Sequence[str], ids: Sequence[str]) -> None:
        """Nobody would see the result. The last request makes the service tidy up."""
        self.batches.connection.display.say(
            "Stopping the check. The answers of the calls under way are stored; run it again to "
            "go on."
        )
        with suppress(SemrecallError):
            wire = self.batches.connection.wire
            cancelled = [await wire.send("POST", f"/v1/batches/{it}/cancel") for it in open_ids]
            if any(batch["labels"]["skipped"] for batch in cancelled):
                await self._post(batch_ids=ids)

    async def _post(self, **more: object) -> Any:
        wire = self.batches.connection.wire
        return await wire.send("POST", _PATH, self.body | more, repeatable=False, wait=0)

    def _add(self, found: Pairs) -> None:
        """Sends only the sample, and its texts as a batch would show them to a judge."""
        from semrecall.api.problems import describe
        from semrecall.services.batches.intake import take_in
        from semrecall.services.judge_check.sample import pick
        from semrecall.store.datasets.datasets import DatasetSettings

        queries = [q if isinstance(q, Mapping) else q.as_json() for q in found.candidates.queries]
        posted = found.candidates.settings | {"queries": queries}
        try:
            batch = BatchRequest.model_validate(posted)
        except ValidationError as error:
            raise InvalidInputError(describe(error.errors(), posted)) from None
        intake = take_in(
            batch.queries, DatasetSettings(GRADED, None, batch.judged_fields, True), True
        )
        grades, unlisted = self._grades(found)
        pairs = [
            {"query_id": ranked.query_id, "query": intake.texts[ranked.query_hash or b""]}
            | {"doc_id": doc, "passage": intake.texts[key or b""], "grade": grade}
            for ranked in intake.lists
            for docs in [grades.get(ranked.query_id)]
            for doc, key in zip(ranked.doc_ids, ranked.passage_hashes, strict=True)
            for grade in [docs.get(doc, unlisted) if docs else None]
            if grade is not None or not found.all_labelled
        ]
        labelled = [pair["grade"] is not None for pair in pairs]
        if grades and not any(labelled):
            raise InvalidInputError("the labels list none of these pairs; check their ids")
        if _look_swapped(pairs):
            self.batches.connection.warn(
                "The queries are longer than the passages, and there are more of them. Are their "
                "columns swapped?"
            )
        self.notes += found.candidates.notes
        size = self.body.get("sample", MOST_PAIRS if found.all_labelled else DEFAULT_SAMPLE)
        if isinstance(size, int) and size > 0:  # or else the service says what is wrong with it
            pairs = [
                pairs[n] for n in pick([p["query"] for p in pairs], labelled, size, self.notes)
            ]
        self.body["pairs"] = pairs
        if "rubric" in posted:
            self.body.setdefault("rubrics", [posted["rubric"]])

    def _grades(self, found: Pairs) -> tuple[dict[str, dict[str, Any]], float | None]:
        """By query and document, and the grade of a pair that they do not list."""
        stated = self.body.get("relevant_from")
        if (qrels := found.qrels) is None:
            if stated is not None:
                raise InvalidInputError("`relevant_from` is given, but the pairs have no grades")
            return {}, None
        if found.all_labelled and stated is None and qrels.relevant_from is None:
            return qrels.to_dict(), None
        self.body["relevant_from"] = lowest = qrels.threshold(stated)
        # Labels that list only what is relevant, as Cranfield's do, imply the rest.
        implies = not found.all_labelled and (qrels.grades >= lowest).all()
        return qrels.to_dict(), min(0, lowest - 1) if implies else None


def _look_swapped(pairs: Sequence[Mapping[str, Any]]) -> bool:
    queries, passages = ({pair[role] for pair in pairs} for role in ("query", "passage"))
    if len(queries) <= 2 * len(passages):
        return False
    return median(map(len, queries)) > 2 * median(map(len, passages))


def _read(pairs: Any, qrels: Any, queries: object, corpus: object) -> Pairs:
    from semrecall.formats import graded_pairs
    from semrecall.inputs.frames import pairs_table

    if isinstance(pairs, Pairs):
        return pairs
    labels = None if qrels is None else to_qrels(qrels, "qrels")
    if pairs is None and labels is not None:
        return with_texts_of(labels, queries, corpus)
    if labels is None and queries is None and corpus is None:
        rows = isinstance(pairs, list | tuple) and all(
            isinstance(row, Mapping) and "candidates" not in row for row in pairs
        )
        with read_by(None):
            table = graded_pairs.graded_table(pairs) if is_path(pairs) else None
            if table := pairs_table(pairs) if rows or is_frame(pairs) else table:
                candidates, graded = graded_pairs.from_table(table)
                return Pairs(candidates, to_qrels(cast(Any, graded), "pairs"), True)
    notes: list[str] = []
    upload = prepare(pairs, queries, corpus, {}, notes.append)
    return Pairs(CandidatesFile(upload.queries, upload.settings, notes), labels)
