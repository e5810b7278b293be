"""Numbers and short texts as the pages show them."""

import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from markupsafe import Markup, escape

from semrecall.core.advice import reword
from semrecall.core.agreement.results import PairAgreement
from semrecall.render.table import Cell, Null, number, span

RECALL_TITLES = {
    "recall": "Recall",
    "semantic_recall": "Semantic Recall",
    "tolerant_recall": "Tolerant Recall",
}
_KAPPA_WORDS = ((0.8, "almost perfect"), (0.6, "substantial"), (0.4, "moderate"), (0.2, "fair"))
_SPARE_KEYS = "abcdefghijklmnopqrtvwxyz"  # s skips and u undoes

# A page has a form for these, so it names them as the form does.
_FORM_WORDS = {
    "a higher `max_cost_usd`": "a higher cap",
    "a higher `max_calls`": "a higher cap",
    "`max_cost_usd`": "the cap",
    "`max_calls`": "the cap on calls",
    "`k`": "Top k",
    "lower `min_share`": "use `semrecall pick --min-share`",
    "To see them, raise `last`": "`semrecall history --last N` lists them",
    "Resume with `accept_model`": "Accept its answers",
}


class Reasons:
    """Shows a table's figures, and gathers why some are unknown for the notes under it."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def cell(self, cell: Cell) -> str:
        if not isinstance(cell, Null):
            return cell
        if not cell.reason:
            return Markup('<span class="unknown">unknown</span>')
        note = self._numbers.setdefault(cell.reason, len(self._numbers) + 1)
        template = Markup('<span class="unknown" title="{}">unknown<sup>{}</sup></span>')
        return template.format(advice(cell.reason).striptags(), note)

    def number(self, value: float | None, reason: str | None, style: str = ".3f") -> str:
        return self.cell(number(value, reason, style))

    def span(self, ends: tuple[float, float] | None, reason: str | None, style: str = ".3f") -> str:
        return self.cell(span(ends, reason, style))

    def notes(self) -> Markup:
        note = Markup('<p class="note"><sup>{}</sup> {}</p>')
        return Markup().join(note.format(n, advice(why)) for why, n in self._numbers.items())


def sentence(text: str) -> str:
    """Error messages and reasons start small and lack a full stop. A field's name stays as is."""
    first = text.partition(" ")[0]
    text = text[:1].upper() + text[1:] if first.isalpha() and first != "k" else text
    return text if re.search(r"[.?!]( \(.*\))?$", text) else f"{text}."


def advice(message: str) -> Markup:
    """A service's message as a sentence, with commands in place of routes and JSON."""
    for keyword, words in _FORM_WORDS.items():
        message = message.replace(keyword, words)
    text = str(escape(sentence(reword(message, "cli"))))
    return Markup(re.sub(r"`([^`\n]+)`|(?<![^ ])(--[a-z-]+)", r"<code>\1\2</code>", text))


def titled(text: str) -> str:
    """With the recalls' names as people write them."""
    for name in ("semantic_recall", "tolerant_recall"):
        text = re.sub(rf"(?<![\w-]){name}(?![\w-])", RECALL_TITLES[name], text)
    return RECALL_TITLES.get(text, text)


def beside(value: float, target: float) -> str:
    """Four decimals, and more if those would put it on the other side of the target."""
    texts = (f"{value:.{digits}f}" for digits in range(4, 12))
    return next((t for t in texts if (float(t) < target) == (value < target)), f"{value:.4f}")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def amount(value: float) -> str:
    """A cost in any unit."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def excerpt(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most].rstrip()}…"


def strength(kappa: float) -> str:
    """Landis and Koch's customary words."""
    weak = "slight" if kappa > 0 else "no better than chance"
    return next((word for least, word in _KAPPA_WORDS if kappa > least), weak)


def by_raters(pairs: Iterable[PairAgreement]) -> dict[tuple[str, str], PairAgreement]:
    return {names: pair for pair in pairs for names in ((pair.a, pair.b), (pair.b, pair.a))}


def grade_keys(grades: Collection[int]) -> dict[int, str | None]:
    """A grade from 0 to 9 is its own key. The others get letters, while those last."""
    spare = iter(_SPARE_KEYS)
    return {grade: str(grade) if 0 <= grade <= 9 else next(spare, None) for grade in grades}
