"""One `[embedders.NAME]` table of the configuration."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from semrecall.core.errors import InvalidInputError
from semrecall.judges.config import JudgeConfig
from semrecall.judges.local_catalog import EMBEDDERS, checkpoint_of

PROVIDERS = ("openai", "azure", "gemini", "local")
_OWN_KEYS = ("query_prefix", "passage_prefix", "dimensions", "max_chars")
_AS_FOR_A_JUDGE = (
    "provider model base_url api_key_env api_key_command cache_id revision concurrency "
    "requests_per_minute tokens_per_minute timeout params prices deployment api_version"
)
# Their model cards ask for these prefixes, but their files do not hold them.
_E5 = re.compile(r"(.*/)?(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?(@\w+)?")


class EmbedderConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    model: str
    """For a local one: a built-in name, a model on Hugging Face, or a folder's absolute path."""
    hosted: JudgeConfig | None
    """How to reach and pay its provider, which is as for a judge."""
    query_prefix: str | None = None
    passage_prefix: str | None = None
    """None leaves it to the model."""
    dimensions: Annotated[int, Field(gt=0, strict=True)] | None = None
    max_chars: Annotated[int, Field(gt=0, strict=True)] | None = None
    """Texts are cut after so many characters."""

    @model_validator(mode="before")
    @classmethod
    def _read_table(cls, table: object, info: ValidationInfo) -> object:
        """The context is the folder that a model's path starts from."""
        if not isinstance(table, dict):
            return table
        provider, model = table.get("provider"), table.get("model")
        if provider not in PROVIDERS or not isinstance(model, str):
            raise ValueError(
                f"an embedder needs a model and a provider, which is one of {', '.join(PROVIDERS)}."
                f' For any server that copies OpenAI\'s API, use "openai" with a base_url'
            )
        shared = ["provider", "model"] if provider == "local" else _AS_FOR_A_JUDGE.split()
        for key in sorted(table.keys() - {*shared, *_OWN_KEYS})[:1]:
            raise ValueError(
                f"`{key}` is not a setting of this embedder. It takes: "
                f"{', '.join([*shared, *_OWN_KEYS])}"
            )
        own = {key: table[key] for key in _OWN_KEYS if key in table}
        if _E5.fullmatch(model):
            own = {"query_prefix": "query: ", "passage_prefix": "passage: "} | own
        if provider == "local":
            return own | {"model": _local_model(model, info.context or Path()), "hosted": None}
        return own | {"model": model, "hosted": _hosted({k: table[k] for k in table.keys() - own})}


def _local_model(model: str, start: Path) -> str:
    try:
        return model if model in EMBEDDERS else str(checkpoint_of(model, start).folder or model)
    except InvalidInputError as error:
        raise ValueError(str(error)) from None


def _hosted(table: dict[str, Any]) -> JudgeConfig:
    if isinstance(table.get("prices"), dict):
        table["prices"] = {"output": 0} | table["prices"]
    if table["provider"] == "gemini":
        table.setdefault("api_version", "v1beta")  # where Google documents its embeddings
    config = JudgeConfig.model_validate(table)
    if config.params and config.provider == "gemini":
        raise ValueError("a gemini embedder takes no params")
    if fixed := config.params.keys() & {"input", "dimensions", "encoding_format"}:
        raise ValueError(f"params cannot set `{min(fixed)}`")
    return config
