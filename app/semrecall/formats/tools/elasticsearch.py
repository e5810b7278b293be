"""The body of Elasticsearch's `_rank_eval`."""

from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.table import InputTable
from semrecall.formats.json import Record, nested_table, to_json
from semrecall.formats.labels import LabelExport


def labels(body: Record) -> InputTable:
    rows = (
        (request.need("id"), rating.need("_id"), rating.text("rating"))
        for request in body.children("requests", "request")
        for rating in request.children("ratings", "rating")
    )
    return nested_table(body.file, ["query_id", "doc_id", "grade"], rows, "rating")


def to_rank_eval(out: LabelExport) -> bytes:
    """Every request fills one template, which is the place for the user's real search."""
    if not out.index:
        raise InvalidInputError(
            "the elasticsearch format needs the name of your index; give it with `index`"
        )
    requests = [
        {
            "id": query_id,
            "template_id": "search",
            "params": {"query": out.text(query_id)},
            "ratings": [{"_index": out.index, "_id": d, "rating": g} for d, g in grades.items()],
        }
        for query_id, grades in out.only().to_dict().items()
    ]
    search = {"query": {"multi_match": {"query": "{{query}}"}}}
    return to_json(
        {
            "templates": [{"id": "search", "template": {"source": search}}],
            "requests": requests,
            "metric": {"dcg": {"k": 10, "normalize": True}},
        }
    )
