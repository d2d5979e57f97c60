"""Prometheus metrics. Those of the store are the same from each of its servers."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from banditlab.errors import StoreUnavailable
from banditlab.serving.service import Service, status_of

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_COUNTERS = {
    "closed": ("closed_decisions", "Decisions whose windows have closed."),
    "learned": ("learned_decisions", "Decisions that this server's agent has passed."),
    "erased": ("erased_decisions", "Decisions that were erased."),
    "missing": ("missing_rewards", "Decisions that were given the default reward."),
    "late": ("late_rewards", "Rewards that came after the window had closed."),
    "repeated": ("repeated_rewards", "Rewards that were retries."),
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
            found = status_of(self._service)
        except StoreUnavailable:
            found = None
        yield GaugeMetricFamily("banditlab_store_up", "Whether the store answers.", bool(found))
        if not found:
            return
        # A counter must never fall, so these include what was voided or erased.
        status = found.summary()
        status |= {"closed": found.settings.closed, "learned": found.policy.position}
        by_arm = found.table.groupby("arm")[["decisions", "voided", "erased"]].sum().sum(axis=1)
        made = CounterMetricFamily("banditlab_decisions", "Decisions made.", labels=["arm"])
        for name in found.settings.arms or [""]:  # candidates share one count
            made.add_metric([name], by_arm.get(name, 0))
        yield made
        for key, (name, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"banditlab_{name}", meaning, status[key])
        for key in ("budget", "spent"):
            family = GaugeMetricFamily(f"banditlab_{key}", "For a decision.", labels=["outcome"])
            for name, own in status["spending"].items():
                family.add_metric([name], own[key] or 0.0)
            yield family
        gauges = {
            "mean_reward": ("Of the closed decisions.", status["mean_reward"] or 0.0),
            "changes": ("Changes in the world that were noticed.", len(status["changes"])),
            "is_learner": ("Whether this server is the one that learns.", status["is_learner"]),
            "learning_paused": (
                "Whether the learner has failed or stopped.",
                bool(status["failure"]) or status["is_stalled"],
            ),
            "relearning": ("Whether the store is being learned again.", status["is_relearning"]),
            "unreadable_values": (
                "Values that count as missing.",
                sum(status["unreadable"].values()),
            ),
            "extreme_rewards": (
                "Rewards far beyond all the others.",
                len(status["extreme_rewards"]),
            ),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"banditlab_{name}", meaning, value)
