"""Turn users' text into token ids."""

from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

# Far above the four or five of English, so that this bounds the work and seldom makes the cut.
MAX_CHARACTERS_PER_TOKEN = 16
_UNKNOWN = ("<unk>", "[UNK]")


class TokenIds(NamedTuple):
    ids: list[int]
    truncated: bool


def tidy(text: str) -> str:
    # A lone surrogate is valid in JSON and in Python, but the tokenizer raises on it.
    return " ".join(text.split()).encode(errors="replace").decode()


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        # T5 lists its control tokens as ordinary pieces too, so no option keeps them out.
        self._spelled_out = {
            id_: self._ids(f"{token.content[0]} {token.content[1:]}")
            for id_, token in self._tokenizer.added_tokens.items()
            if token.content not in _UNKNOWN
        }

    def id_of(self, token: str) -> int:
        found = self._tokenizer.token_to_id(token)
        if found is None:
            raise KeyError(token)
        return found

    def encode(self, text: str) -> list[int]:
        """Text that spells a control token, such as `</s>`, stays text."""
        return [
            part for id_ in self._ids(tidy(text)) for part in self._spelled_out.get(id_, (id_,))
        ]

    def encode_start(self, text: str, max_tokens: int) -> TokenIds:
        text, limit = tidy(text), max_tokens * MAX_CHARACTERS_PER_TOKEN
        ids = self.encode(text[:limit])
        return TokenIds(ids[:max_tokens], len(text) > limit or len(ids) > max_tokens)

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(
            text,
            add_special_tokens=False,
            encode_special_tokens=True,
            padding=None,
            truncation=None,
        ).ids
