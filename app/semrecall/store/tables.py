"""Every table. A change here needs a migration; a test holds the two together."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    false,
    func,
    text,
    true,
)
from sqlalchemy.dialects.postgresql import ARRAY, ENUM, JSONB

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
    }
)
_Json = JSONB(none_as_null=True)
_Verbatim = JSON(none_as_null=True)  # JSONB reorders keys and respells numbers
_LABEL_KEY = ("judge_id", "query_hash", "passage_hash")


def _id() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _now(name: str = "created_at") -> Column[datetime]:
    return Column(name, DateTime(timezone=True), nullable=False, server_default=func.now())


def _zero(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default="0")


def _owner(name: str, target: str, nullable: bool = False, **options: Any) -> Column[Any]:
    return Column(name, ForeignKey(target, ondelete="CASCADE"), nullable=nullable, **options)


def _label_key() -> list[Column[Any]]:
    # No foreign keys: their checks would cost more than the insert itself.
    return [
        Column("judge_id", BigInteger, nullable=False, autoincrement=False),
        Column("query_hash", LargeBinary, nullable=False),
        Column("passage_hash", LargeBinary, nullable=False),
    ]


def _answer() -> list[Column[Any]]:
    return [
        Column("grade", SmallInteger, nullable=False),
        Column("truncated", Boolean, nullable=False),
        Column("imported", Boolean, nullable=False, server_default=false()),  # from another cache
        Column("input_tokens", Integer, nullable=False),
        Column("output_tokens", Integer, nullable=False),
        Column("score", Double),
        Column("cost_usd", Double),
        _now(),
        Column("model", Text, nullable=False),
        Column("reason", Text),
    ]


# The label cache, shared by all datasets.

texts = Table(
    "texts",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("body", Text, nullable=False),
)

judges = Table(
    "judges",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),  # the fingerprint's start
    Column("fingerprint", Text, nullable=False, unique=True),
    Column("entrypoint", Text, nullable=False),
    Column("identity", _Verbatim, nullable=False),
    Column("rubric", _Json, nullable=False),
    Column("models", ARRAY(Text), nullable=False, server_default="{}"),  # those that may answer
    _zero("overrun_usd", Double),  # to reserve on top of a call's worst case, since one passed it
    _now(),
)

labels = Table(
    "labels",
    metadata,
    *_label_key(),
    *_answer(),
    # Release 0.1 cut long passages. Such a label gives way to one for the whole passage.
    Column("first_piece_only", Boolean, nullable=False, server_default=false()),
    # The grade fits in the key's padding, and spares reports a visit to the table.
    PrimaryKeyConstraint(*_LABEL_KEY, postgresql_include=["grade"]),
    Index(
        "labels_first_piece_only_idx",
        "judge_id",
        "query_hash",
        postgresql_where=text("first_piece_only"),
    ),
)

# The grades of a long passage's pieces. Once all are in, the best becomes the passage's label.
piece_labels = Table(
    "piece_labels",
    metadata,
    *_label_key(),
    Column("piece_hash", LargeBinary, nullable=False),
    *_answer(),
    PrimaryKeyConstraint(*_LABEL_KEY, "piece_hash", "model"),
)

# Answers that were paid for, from a model that the judge's owner has not accepted.
withheld_labels = Table(
    "withheld_labels",
    metadata,
    *_label_key(),
    *_answer(),
    PrimaryKeyConstraint(*_LABEL_KEY, "model"),
)

# Triggers give a judge a new value whenever its labels, pieces, failures or models change, so that
# a process can tell whether what it has read still holds.
label_stamps = Table(
    "label_stamps",
    metadata,
    Column("judge_id", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", Uuid, nullable=False),
    # This one only when a label is changed or removed.
    Column("rewritten", Uuid, nullable=False, server_default=func.gen_random_uuid()),
)

failures = Table(
    "failures",
    metadata,
    *_label_key(),
    Column("error", Text, nullable=False),
    Column("detail", Text, nullable=False),
    _now(),
    PrimaryKeyConstraint(*_LABEL_KEY),
)

# Datasets.

datasets = Table(
    "datasets",
    metadata,
    _id(),
    Column("name", Text, nullable=False),
    Column("rubric", _Json, nullable=False),
    Column("score_kind", Text),
    Column("judged_fields", ARRAY(Text)),
    Column("pool", Boolean, nullable=False),
    Column("consensus", Text, nullable=False, server_default="majority"),
    _zero("revision", Integer),
    _now(),
    Column("archived_at", DateTime(timezone=True)),
    Index(None, "name", unique=True, postgresql_where=text("archived_at IS NULL")),
)

revisions = Table(
    "revisions",
    metadata,
    _owner("dataset_id", "datasets.id", primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("queries", Integer, nullable=False),
    Column("candidates", BigInteger, nullable=False),
    _now(),
)

# One row a query, its candidates in arrays: a hundredth of the rows to write and to read.
candidate_lists = Table(
    "candidate_lists",
    metadata,
    _id(),
    _owner("dataset_id", "datasets.id"),
    Column("added_in", Integer, nullable=False),
    Column("removed_in", Integer),
    Column("digest", LargeBinary, nullable=False),
    Column("query_id", Text, nullable=False),
    Column("query_hash", LargeBinary),
    Column("text", Text),
    Column("context", Text),
    Column("tags", _Json, nullable=False),
    Column("size", Integer, nullable=False),
    Column("doc_ids", ARRAY(Text), nullable=False),
    Column("passage_hashes", ARRAY(LargeBinary), nullable=False),
    Column("scores", ARRAY(Double)),
    Column("fields", _Json),
    Index(None, "dataset_id", "id"),
    Index(None, "dataset_id", "query_id"),
    # For a purge to find who else uses a text. New entries wait for autovacuum, up to 256 MB of
    # them, as filing them would take ten times as long as the insert.
    Index(None, "query_hash"),
    Index(
        None,
        "passage_hashes",
        postgresql_using="gin",
        postgresql_with={"gin_pending_list_limit": 262144},
    ),
)

# A copy of what `labels` holds for a revision's candidates, as of the judge's stamps.
aligned_grades = Table(
    "aligned_grades",
    metadata,
    _owner("dataset_id", "datasets.id", primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("judge_id", BigInteger, primary_key=True),
    Column("cutoff", Double),
    Column("stamp", Uuid, nullable=False),
    Column("rewritten", Uuid, nullable=False),
    Column("grades", LargeBinary, nullable=False),
)

# A dataset's pinned judges and imported sources, which share one set of names.
raters = Table(
    "raters",
    metadata,
    _id(),
    _owner("dataset_id", "datasets.id"),
    Column("name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("in_panel", Boolean, nullable=False),
    Column("judge_id", ForeignKey("judges.id")),
    Column("scale", _Json),  # grade to name; only for a source
    Column("relevant_from", SmallInteger),  # null for a judge that follows the rubric's
    Column("cutoff", Double),  # only for a judge that scores
    Column("reviews", Boolean, nullable=False, server_default=false()),  # rather than imports
    Column("stamp", Uuid),  # a trigger renews it whenever a source's labels change
    _now(),
    UniqueConstraint("dataset_id", "name"),
)

imported_labels = Table(
    "imported_labels",
    metadata,
    Column("rater_id", BigInteger, primary_key=True, autoincrement=False),
    Column("query_id", Text, primary_key=True),
    Column("doc_id", Text, primary_key=True),
    Column("grade", SmallInteger, nullable=False),
    # The first texts known for the pair. The label lapses while the candidate's differ.
    Column("query_hash", LargeBinary),
    Column("passage_hash", LargeBinary),
    Column("sampled_from", Integer),  # the revision, if it was declared part of a random sample
    _now(),
)

reviews = Table(
    "reviews",
    metadata,
    _id(),
    _owner("dataset_id", "datasets.id"),
    Column("reviewer", Text, nullable=False),
    Column("query_id", Text, nullable=False),
    Column("doc_id", Text, nullable=False),
    Column("query_hash", LargeBinary, nullable=False),
    Column("passage_hash", LargeBinary, nullable=False),
    Column("reason", Text, nullable=False),  # random or uncertain
    Column("stratum", Text, nullable=False),
    Column("rate", Double),
    Column("state", Text, nullable=False),  # held, answered, skipped or released
    Column("grade", SmallInteger),
    Column("blind_grade", SmallInteger),
    _now("touched_at"),
    Index(None, "dataset_id", "reviewer"),
)

runs = Table(
    "runs",
    metadata,
    _id(),
    _owner("dataset_id", "datasets.id"),
    Column("name", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("params", _Json, nullable=False),
    Column("cost", _Json, nullable=False),
    _now(),
    Column("version", Integer, nullable=False, server_default="1"),
    Column("score_kind", Text),  # null if neither it nor its dataset had one
    Column("only_queries", ARRAY(Text)),  # on a pool, those that it was given; null for all
    Column("hits_revision", Integer, nullable=False, server_default="0"),
    UniqueConstraint("dataset_id", "name", "version"),
)

query_weights = Table(
    "query_weights",
    metadata,
    _owner("dataset_id", "datasets.id", primary_key=True),
    Column("query_id", Text, primary_key=True),
    Column("weight", Double, nullable=False),
)

samplings = Table(
    "samplings",
    metadata,
    _owner("dataset_id", "datasets.id", primary_key=True),
    Column("run_digest", LargeBinary, primary_key=True),
    Column("sampling", _Json, primary_key=True),
    _now("asked_at"),
)

run_hits = Table(
    "run_hits",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("query_id", Text, primary_key=True),
    Column("doc_ids", ARRAY(Text), nullable=False),
    Column("scores", ARRAY(Double)),
)

# Worked out once, as neither a run nor its revision changes: the truth's ranks that it missed.
# Earlier versions keep theirs, as the pairs that people reviewed then were drawn by them.
run_misses = Table(
    "run_misses",
    metadata,
    _owner("run_id", "runs.id", primary_key=True),
    Column("query_id", Text, primary_key=True),
    Column("ranks", ARRAY(Integer), nullable=False),
)

# Batches, and the work that they still need.

batches = Table(
    "batches",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("number", BigInteger, Identity(), nullable=False, unique=True),
    _owner("dataset_id", "datasets.id", nullable=True, index=True),  # null: POST /v1/judge
    Column("revision", Integer),
    Column("query_ids", ARRAY(Text), nullable=False),
    Column("strategy", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("state", Text, nullable=False),  # open, done, partial or cancelled
    _owner("budget_id", "batches.id", index=True),  # its own id, or its first part's
    Column("idempotency_key", Text, unique=True),
    Column("request_hash", LargeBinary),
    Column("agreement", _Verbatim),
    _now(),
    Column("finished_at", DateTime(timezone=True)),
    Column("sampling", _Json),  # for misses first to a precision
    Column("replaced", Integer),  # lists that got other candidates; null: not counted
    Index("batches_open_idx", "id", postgresql_where=text("state = 'open'")),
)

budgets = Table(
    "budgets",
    metadata,
    _owner("id", "batches.id", primary_key=True),
    Column("max_cost_usd", Double, nullable=False),
    Column("max_calls", BigInteger, nullable=False),
)

# For a batch that buys misses first: a byte for each of an unsettled query's top k.
demands = Table(
    "demands",
    metadata,
    _owner("batch_id", "batches.id", primary_key=True),
    Column("query_id", Text, primary_key=True),
    Column("roles", LargeBinary, nullable=False),
    Column("stand_ins", Integer, nullable=False),
    Column("asked", LargeBinary, nullable=False),
    Column("weight", Double, nullable=False, server_default="1"),
)

tallies = Table(
    "tallies",
    metadata,
    _owner("batch_id", "batches.id", primary_key=True),
    Column("judge_id", ForeignKey("judges.id"), primary_key=True),
    Column("name", Text, nullable=False),
    Column("position", SmallInteger, nullable=False),
    *map(_zero, ["total", "cached", "judged", "failed", "skipped"]),
    _zero("owed"),  # of the pending labels, those in `owed`; the rest are in `backlog`
    *map(_zero, ["calls", "input_tokens", "output_tokens"]),
    _zero("cost_usd", Double),
    _zero("unpriced_calls"),  # while there are any, the cost is unknown
    # What counts against the batch's caps: all that was, or may yet turn out to be, billed.
    _zero("committed_usd", Double),
    _zero("committed_calls"),
    Column("pause", _Json),
    Column("retry_at", DateTime(timezone=True)),  # set if the pause ends by itself
    Column("owner", Text),  # the client or command that runs it in-process; null for a server's
    Column("resumed_at", DateTime(timezone=True)),
    Column("priced", Boolean, nullable=False, server_default=true()),  # or else max_calls caps it
)

backlog = Table(
    "backlog",
    metadata,
    _id(),
    _owner("batch_id", "batches.id"),
    Column("judge_id", BigInteger, nullable=False),
    Column("failed", Boolean, nullable=False, server_default=false()),  # kept for `resume`
    Column("query_hash", LargeBinary, nullable=False),
    Column("passage_hashes", ARRAY(LargeBinary), nullable=False),
    Index(None, "batch_id", "judge_id", "failed", "id"),
)

owed = Table(
    "owed",
    metadata,
    *_label_key(),
    Column("job_id", BigInteger, nullable=False, index=True),
    Column("position", SmallInteger, nullable=False),  # in a job that is a pack
    # A batch for each candidate that waits for this label. The first one pays.
    Column("wanted_by", ARRAY(Uuid), nullable=False),
    Column("reserved_usd", Double),  # the whole job's; null if the price is unknown
    _zero("picks", Integer),  # the job's, counted at position 0
    PrimaryKeyConstraint(*_LABEL_KEY),
)

lanes = Table(
    "lanes",
    metadata,
    Column("entrypoint", Text, primary_key=True),
    Column("worker_id", Uuid, primary_key=True),
    _now("seen_at"),
    Column("held_to", Double),  # calls a second, while the provider's rejections slow this worker
    Column("owner", Text),  # whose batches it works on
)

pacing = Table(
    "pacing",
    metadata,
    Column("entrypoint", Text, primary_key=True),
    _now("free_at"),  # when the declared rate limits next allow a call
)

# pgqueuer's two tables, as its enqueue, dequeue and heartbeat statements need them.

_job_status = ENUM(
    "queued", "picked", "successful", "exception", "canceled", "deleted", "failed",
    name="job_status", metadata=metadata,
)  # fmt: skip

jobs = Table(
    "jobs",
    metadata,
    _id(),
    Column("priority", Integer, nullable=False),
    Column("queue_manager_id", Uuid),
    *map(_now, ["created", "updated", "heartbeat", "execute_after"]),
    Column("status", _job_status, nullable=False),
    Column("entrypoint", Text, nullable=False),
    Column("dedupe_key", Text),
    Column("payload", LargeBinary),
    Column("headers", JSONB),
    _zero("attempts", Integer),
    Column("slot", BigInteger),
    Index(
        "jobs_queued_idx",
        "entrypoint",
        text("priority DESC"),
        "id",
        postgresql_where=text("status = 'queued'"),
    ),
    Index("jobs_held_idx", "entrypoint", postgresql_where=text("queue_manager_id IS NOT NULL")),
    Index(
        "jobs_picked_slot_idx",
        "entrypoint",
        "slot",
        unique=True,
        postgresql_where=text("status = 'picked'"),
    ),
)

# A trigger discards what pgqueuer writes here: `labels` and `tallies` are our record.
job_log = Table(
    "job_log",
    metadata,
    Column("job_id", BigInteger, nullable=False),
    Column("status", _job_status, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("entrypoint", Text, nullable=False),
)
