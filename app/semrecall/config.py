"""semrecall.toml: the judges, the default panel, and the user's rubrics and embedders."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from semrecall.core.data.rubric import BUILT_IN, Example, Rubric
from semrecall.core.errors import InvalidInputError
from semrecall.judges.config import JudgeConfig
from semrecall.judges.embedder_config import EmbedderConfig
from semrecall.judges.local_catalog import DEFAULT_JUDGE, EMBEDDERS, MODELS
from semrecall.judges.provider_catalog import PROVIDERS
from semrecall.schemas.rubrics import NamedRubric, RubricTable
from semrecall.schemas.values import Name

DEFAULT_PATH = Path("semrecall.toml")
_LOCAL_JUDGES = {model.name: repository for repository, model in MODELS.items()}
_T = TypeVar("_T")


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    panel: list[str] | None = None
    judges: dict[Name, JudgeConfig] = {}
    rubrics: dict[Name, RubricTable] = {}
    embedders: dict[Name, EmbedderConfig] = {}


@dataclass(frozen=True)
class Config:
    judges: Mapping[str, JudgeConfig]
    panel: list[str]
    rubrics: Mapping[str, Rubric]
    has_own_judges: bool = True
    """If not, `judges` are all the built-in ones, and those outside the panel may never be used."""
    embedders: Mapping[str, EmbedderConfig] = field(default_factory=dict)

    def judge(self, name: str) -> JudgeConfig:
        return _pick("judge", name, self.judges)

    def embedder(self, choice: str) -> EmbedderConfig:
        """A configured name, or PROVIDER/MODEL."""
        provider, slash, model = choice.partition("/")
        if choice in self.embedders:
            return self.embedders[choice]
        if not slash:
            raise InvalidInputError(
                f"no embedder is named {choice!r}; give PROVIDER/MODEL, FILE.py:FUNCTION, "
                f"{', '.join([*self.embedders, ' or '.join(EMBEDDERS)])}"
            )
        try:
            return EmbedderConfig.model_validate({"provider": provider, "model": model})
        except ValidationError as error:
            hint = (
                "" if provider in PROVIDERS else f". If it is on Hugging Face, give local/{choice}"
            )
            raise InvalidInputError(f"embedder {choice}: {_problems(error)}{hint}") from None

    def rubric(self, choice: str | NamedRubric) -> Rubric:
        """The rubric that a request names or spells out."""
        if isinstance(choice, str):
            return _pick("rubric", choice, self.rubrics)
        return _build_rubric(choice.name, choice, self.rubrics)


def _build_rubric(name: str, table: RubricTable, known: Mapping[str, Rubric]) -> Rubric:
    given = table.model_dump(include={"instructions", "grades", "relevant_from"})
    stated = {key: value for key, value in given.items() if value is not None}
    if table.examples is not None:
        stated["examples"] = tuple(Example(**dict(example)) for example in table.examples)
    if table.extends is not None or name in known:
        return replace(_pick("rubric", table.extends or name, known), name=name, **stated)
    if missing := [key for key in given if key not in stated]:
        raise InvalidInputError(
            f"rubric {name!r} lacks {' and '.join(missing)}; state all of instructions, grades "
            f"and relevant_from, or name another rubric in `extends`"
        )
    return Rubric(name=name, **stated)


def _pick(what: str, name: str, known: Mapping[str, _T]) -> _T:
    if name not in known:
        raise InvalidInputError(f"no {what} is named {name!r}; choose from {', '.join(known)}")
    return known[name]


def load_config(path: Path | None, panel: Sequence[str] | None = None) -> Config:
    """Read `path`, or else ./semrecall.toml if there is one.

    `panel` replaces the default one. It holds configured names, or judges as PROVIDER/MODEL.
    """
    config = _read(path)
    if not panel:
        return config
    chosen = dict(_choose(spec, config) for spec in panel)
    return replace(config, judges={**config.judges, **chosen}, panel=list(chosen))


def _choose(spec: str, config: Config) -> tuple[str, JudgeConfig]:
    provider, slash, model = spec.partition("/")
    if spec in _LOCAL_JUDGES.keys() - config.judges.keys():
        return spec, _local_judge(spec)
    if not slash:
        return spec, config.judge(spec)
    if provider in config.judges and model in config.rubrics:  # as a check names its columns
        raise InvalidInputError(
            f"{spec} is a judge and a rubric; give {provider} as the judge, and {model} as the "
            f"rubric"
        )
    for name, judge in config.judges.items():
        if (judge.provider, judge.model) == (provider, model):
            return name, judge
    try:
        judge = JudgeConfig.model_validate({"provider": provider, "model": model})
    except ValidationError as error:
        raise InvalidInputError(f"judge {spec}: {_problems(error)}") from None
    return judge.local_model.name if provider == "local" else model.replace("/", "-"), judge


def _local_judge(name: str) -> JudgeConfig:
    return JudgeConfig(provider="local", model=_LOCAL_JUDGES[name])


def _problems(error: ValidationError) -> str:
    problems = (
        ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"]])) for e in error.errors()
    )
    return "; ".join(problems).replace("Value error, ", "")


def _read(path: Path | None) -> Config:
    if path is None and not DEFAULT_PATH.exists():
        return parse_config("")
    path = path or DEFAULT_PATH
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"), path.parent)
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def parse_config(toml: str, folder: Path = Path()) -> Config:
    """Paths in it start from `folder`."""
    try:
        file = _File.model_validate(tomllib.loads(toml), context=folder)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"not valid TOML: {error}") from None
    except ValidationError as error:
        raise InvalidInputError(_problems(error)) from None

    named = [name for name in file.panel or () if name in _LOCAL_JUDGES]
    judges = {
        name: _local_judge(name) for name in (named if file.judges else _LOCAL_JUDGES)
    } | file.judges
    for name in file.embedders.keys() & EMBEDDERS:
        raise InvalidInputError(f"embedders.{name}: that is a built-in embedder; rename the table")
    rubrics = dict(BUILT_IN)
    for name, table in file.rubrics.items():
        rubrics[name] = _build_rubric(name, table, rubrics)
    usual = list(file.judges) or [DEFAULT_JUDGE.name]
    panel = usual if file.panel is None else file.panel
    config = Config(judges, panel, rubrics, bool(file.judges), file.embedders)
    for name in config.panel:
        config.judge(name)
    return config
