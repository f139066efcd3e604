"""Decides which models of the fleet take their turn in an upgrade."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from truecast_operator.kube.kinds import Key
from truecast_operator.rollout.upgrade import UpgradeState


class Standing(NamedTuple):
    reason: str
    """That of the model's UpToDate condition."""

    has_tests: bool = False


class Waves:
    """It stores nothing: a model's history says whether it is being upgraded, and each reconcile reports that here.

    So a new leader gives no turn until it has heard from every model.
    """

    def __init__(
        self,
        size: int = 0,
        models: Callable[[], Collection[Key] | None] = lambda: None,
        enqueue: Callable[[Key], None] = lambda _: None,
    ) -> None:
        """`models` returns all that exist, or None until that is known."""
        self._size = size
        self._models = models
        self._enqueue = enqueue
        self._standings: dict[Key, Standing] = {}
        self._turns: set[Key] = set()

    def has_turn(self, key: Key) -> bool:
        return key in self._turns

    def report(self, key: Key, standing: Standing | None) -> None:
        """None stands for a model that is deleted."""
        if standing is None:
            self._standings.pop(key, None)
        else:
            self._standings[key] = standing
        before, self._turns = self._turns, self._next_in_line()
        for each in self._turns - before:
            self._enqueue(each)

    def _next_in_line(self) -> set[Key]:
        """Models with tests go first, since they find a bad runtime before it gets requests."""
        models = self._models() if self._size else None
        if models is None or any(key not in self._standings for key in models):
            return set()
        reasons = [each.reason for each in self._standings.values()]
        room = 0 if UpgradeState.FAILED in reasons else max(self._size - reasons.count(UpgradeState.UPGRADING), 0)
        waiting = [
            (not each.has_tests, key) for key, each in self._standings.items() if each.reason == UpgradeState.WAITING
        ]
        return {key for _, key in sorted(waiting)[:room]}
