"""The keys and column names that hold queries and documents, however they come in."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

Roles = Mapping[str, tuple[str, ...]]
"""Each role's names, in groups. A later group counts only if no key is in an earlier one."""

ROLES: Roles = {
    "query_id": ("query_id qid q_id topic_id question_id", "topic"),
    "query": ("query query_text question search_term keywords",),
    "context": ("context information_need",),
    "tags": ("tags",),
    "doc_id": (
        "doc_id docid docno document_id corpus_id passage_id pid product_id item_id candidate_id",
        "id did sku asin neighbor neighbor_id",
    ),
    "text": (
        "text contents segment passage passage_text doc_text document_text",
        "content body document doc",
    ),
    "title": ("title",),
    "fields": ("fields",),
}
_FIELDS = {"title", "name", "brand", "description", "category", "color", "price", "bulletpoint"}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """One spelling for `Query ID`, `query-id` and `queryId`."""
    return re.sub(r"[\W_]+", "", name).casefold()


def is_field(name: str) -> bool:
    """Whether a key describes a product. Others may hold labels, which no judge may see."""
    return plain(name).removeprefix("product") in _FIELDS


def is_text_key(name: str) -> bool:
    """Whether a judge may be shown its value."""
    return is_field(name) or any(best_matches(ROLES[role], [name]) for role in ("text", "context"))


def best_matches(groups: tuple[str, ...], keys: Iterable[str]) -> list[str]:
    """The keys that are in the first group to have any, in their own order."""
    for group in groups:
        names = set(map(plain, group.split()))
        if found := [key for key in keys if plain(key) in names]:
            return found
    return []
