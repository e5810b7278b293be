"""A rubric as JSON. Datasets and judges keep a copy, so an edited configuration moves nothing."""

from typing import Any

from semrecall.core.data.rubric import Rubric


def to_json(rubric: Rubric) -> dict[str, Any]:
    return {
        "name": rubric.name,
        "instructions": rubric.instructions,
        "grades": rubric.grades,
        "relevant_from": rubric.relevant_from,
    }


def from_json(stored: dict[str, Any]) -> Rubric:
    return Rubric(
        stored["name"], stored["instructions"], by_grade(stored["grades"]), stored["relevant_from"]
    )


def by_grade(stored: dict[str, Any]) -> dict[int, Any]:
    """JSON's keys are strings, and Postgres keeps them in an order of its own."""
    return dict(sorted((int(grade), value) for grade, value in stored.items()))
