"""The local models, and all that decides their answers. Importing this loads no model library."""

from dataclasses import asdict, dataclass

PRECISION = "int8"
METHOD = 1
"""Raise this with any change to conversion or tokenising that moves a score."""


@dataclass(frozen=True)
class Checkpoint:
    """Published weights, pinned so that a later upload cannot change stored labels."""

    repository: str
    commit: str


@dataclass(frozen=True)
class LocalModel:
    name: str
    """The judge's default name."""
    checkpoint: Checkpoint
    cut_off: float
    """The least score that counts as relevant; benchmarks/local_cutoffs.py derives it."""
    max_tokens: int
    """For the whole input: query, passage and prompt."""
    max_query_tokens: int
    prompt: str | None = None

    def identity(self) -> dict[str, object]:
        """All that can change an answer, for the judge's fingerprint."""
        fields = asdict(self)
        del fields["name"]
        return {**fields, "precision": PRECISION, "method": METHOD}


CROSS_ENCODER = LocalModel(
    name="cross-encoder",
    checkpoint=Checkpoint(
        "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a"
    ),
    cut_off=6.69,
    max_tokens=512,
    max_query_tokens=128,
)
FLAN_T5 = LocalModel(
    name="flan-t5",
    checkpoint=Checkpoint("google/flan-t5-base", "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"),
    cut_off=1.61,
    max_tokens=512,
    max_query_tokens=128,
    prompt=(
        "Search result: {passage} Search query: {query} "
        "Would this result tell the searcher what they want to know? Reply yes or no."
    ),
)
MODELS = {model.checkpoint.repository: model for model in (CROSS_ENCODER, FLAN_T5)}


@dataclass(frozen=True)
class Embedder:
    checkpoint: Checkpoint
    max_tokens: int
    """Where sentence-transformers cuts for this model."""
    start: str
    end: str


ENGLISH = Embedder(
    Checkpoint(
        "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    ),
    max_tokens=256,
    start="[CLS]",
    end="[SEP]",
)
MULTILINGUAL = Embedder(
    Checkpoint(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
    max_tokens=128,
    start="<s>",
    end="</s>",
)
EMBEDDERS = {"english": ENGLISH, "multilingual": MULTILINGUAL}
