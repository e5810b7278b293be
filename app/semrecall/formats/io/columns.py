"""The names under which each column is recognised."""

from collections.abc import Iterable, Mapping

from semrecall.core.data.keys import ROLES, Roles, best_matches, plain
from semrecall.core.errors import InvalidInputError

_ROLES: Roles = {
    **ROLES,
    "rank": ("rank", "position"),
    "score": ("score", "similarity sim distance dist"),
    "grade": ("grade relevance rel label rating judgment judgement esci_label", "relevant"),
    "source": ("source judge rater annotator assessor",),
    "kind": ("kind",),
    "scale": ("scale",),
    "relevant_from": ("relevant_from",),
}
_KNOWN = {plain(name) for groups in _ROLES.values() for name in " ".join(groups).split()}


def is_known(name: str, chosen: Mapping[str, str]) -> bool:
    return plain(name) in _KNOWN or plain(name) in map(plain, chosen.values())


def for_queries(chosen: Mapping[str, str]) -> dict[str, str]:
    """Of the columns chosen for a run and its texts, those that are in the file of queries."""
    return {role: name for role, name in chosen.items() if role in ("query", "context", "tags")}


def for_corpus(chosen: Mapping[str, str]) -> dict[str, str]:
    return {role: name for role, name in chosen.items() if role in ("text", "title")}


def usual_names(role: str) -> str:
    return ", ".join(_ROLES[role][0].split()[:5])


def check_roles(chosen: Mapping[str, str]) -> None:
    if unknown := chosen.keys() - _ROLES.keys():
        raise InvalidInputError(
            f"no column has the role {min(unknown)!r}; the roles are {', '.join(_ROLES)}"
        )


def matches(role: str, names: Iterable[str], chosen: Mapping[str, str]) -> list[str]:
    """The columns with the best claim to a role."""
    if role in chosen:
        return [name for name in names if chosen[role] and plain(name) == plain(chosen[role])]
    taken = set(map(plain, chosen.values()))
    free = [name for name in names if plain(name) not in taken]
    # Beside a query's text, `topic` is more often its category than its id.
    beside_text = role == "query_id" and matches("query", free, {})
    return best_matches(_ROLES[role][: 1 if beside_text else None], free)
