"""Prometheus metrics. Those of the store are the same from each of its servers."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from banditlab.errors import StoreUnavailable
from banditlab.serving.service import Service

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_COUNTERS = {
    "closed": ("closed_decisions", "Decisions whose windows have closed."),
    "learned": ("learned_decisions", "Decisions that this server's agent has learned from."),
    "missing": ("missing_rewards", "Decisions that were given the default reward."),
    "late": ("late_rewards", "Rewards that came after the window had closed."),
    "repeated": ("repeated_rewards", "Rewards for a decision that had one already."),
}


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service, self._registry = service, CollectorRegistry()
        self._registry.register(self)
        self.requests = Histogram(
            "banditlab_request_seconds",
            "This server's time to answer.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=self._registry,
        )

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        try:
            status = self._service.status()
        except StoreUnavailable:
            status = {}
        yield GaugeMetricFamily("banditlab_store_up", "Whether the store answers.", bool(status))
        if not status:
            return
        made = CounterMetricFamily("banditlab_decisions", "Decisions made.", labels=["arm"])
        for arm in status["arms"]:
            made.add_metric([arm["name"]], arm["decisions"])
        yield made
        for key, (name, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"banditlab_{name}", meaning, status[key])
        gauges = {
            "mean_reward": ("Of the closed decisions.", status["mean_reward"] or 0.0),
            "changes": ("Changes in the world that were noticed.", len(status["changes"])),
            "is_learner": ("Whether this server is the one that learns.", status["is_learner"]),
            "learning_paused": ("Whether a failure holds learning up.", bool(status["failure"])),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"banditlab_{name}", meaning, value)
