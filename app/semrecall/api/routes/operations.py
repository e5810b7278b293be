from collections.abc import Iterator

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from semrecall.api.problems import RETRY_SOON
from semrecall.api.routing import Service, new_router
from semrecall.services import health
from semrecall.store.monitoring import Figures

open_router = APIRouter(tags=["operations"], generate_unique_id_function=lambda route: route.name)
router = new_router("", "operations")


@open_router.get("/healthz")
async def healthz(service: Service) -> dict[str, str]:
    """Check that the server can work.

    The reply is a 200 while the database answers and has space, or else a 503 with the cause. It
    needs no key.
    """
    if outage := await health.find_outage(service):
        raise HTTPException(503, outage, RETRY_SOON)
    return {"status": "ok"}


@router.get("/metrics", response_class=Response)
async def prometheus(service: Service, request: Request) -> Response:
    """Get figures for Prometheus.

    Those on judges cover every worker. Those on HTTP cover only this process.
    """
    stored = generate_latest(_Stored(await health.read_figures(service)))
    return Response(
        stored + generate_latest(request.app.state.registry), 200, None, CONTENT_TYPE_LATEST
    )


class _Stored:
    def __init__(self, figures: Figures) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        def counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"semrecall_{name}", meaning, labels=["judge", *labels])

        def gauge(name: str, meaning: str, label: str = "judge") -> GaugeMetricFamily:
            return GaugeMetricFamily(f"semrecall_{name}", meaning, labels=[label])

        labels = counter("labels", "Labels that batches asked for, by outcome.", "outcome")
        calls = counter("calls", "Calls to judges, failed ones included.")
        tokens = counter("tokens", "Tokens billed.", "direction")
        cost = counter("cost_usd", "Dollars spent, where the price is known.")
        pending = gauge("labels_pending", "Labels that open batches wait for.")
        failed = gauge("labels_failed", "Labels that failed and have not been resumed.")
        paused = gauge("paused_batches", "Open batches in which the judge is paused.")
        for judge in self._figures.judges:
            labels.add_metric([judge.name, "judged"], judge.judged)
            labels.add_metric([judge.name, "cached"], judge.cached)
            calls.add_metric([judge.name], judge.calls)
            tokens.add_metric([judge.name, "input"], judge.input_tokens)
            tokens.add_metric([judge.name, "output"], judge.output_tokens)
            if judge.cost_usd is not None:
                cost.add_metric([judge.name], judge.cost_usd)
            pending.add_metric([judge.name], judge.pending)
            failed.add_metric([judge.name], judge.failed)
            paused.add_metric([judge.name], judge.paused)
        batches = gauge("batches", "Batches, by state.", "state")
        for state, count in self._figures.batches.items():
            batches.add_metric([state], count)
        workers = GaugeMetricFamily("semrecall_workers", "Live workers.", self._figures.workers)
        yield from (labels, calls, tokens, cost, pending, failed, paused, batches, workers)
