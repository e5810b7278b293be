"""Settings of one process, read from `SEMRECALL_*` environment variables."""

from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    Field,
    HttpUrl,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from semrecall.core.errors import InvalidInputError

_MB = 2**20


def _split_commas(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [key for part in value.split(",") if (key := part.strip())]


_Keys = Annotated[list[SecretStr], NoDecode, BeforeValidator(_split_commas)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SEMRECALL_", env_ignore_empty=True)

    config: Path | None = None
    database_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: user_data_path("semrecall"))

    api_keys: _Keys = []
    read_keys: _Keys = []
    public_url: HttpUrl | None = None

    max_request_bytes: PositiveInt = 256 * _MB
    max_batch_candidates: PositiveInt = 1_000_000
    max_query_candidates: PositiveInt = 10_000
    max_passage_bytes: PositiveInt = _MB
    max_wait_seconds: float = Field(default=15, gt=0, le=3600)

    @field_validator("database_url")
    @classmethod
    def _check_scheme(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        scheme, _, rest = url.get_secret_value().strip().partition("://")
        # SQLAlchemy users write postgresql+psycopg://; the driver is ours to choose.
        if scheme.partition("+")[0] not in ("postgresql", "postgres"):
            raise ValueError("must look like postgresql://user:password@host:5432/database")
        return SecretStr(f"postgresql://{rest}")

    def describe_database(self) -> str:
        """Without the URL, which holds a password."""
        where = "at SEMRECALL_DATABASE_URL" if self.database_url else f"in {self.data_dir}"
        return f"the database {where}"

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Read the environment. An override that is not None wins over it."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            problems = (f"SEMRECALL_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
            raise InvalidInputError("; ".join(problems).replace("Value error, ", "")) from None
