"""The choice of constants by their likelihood. A linearised regression proposes changes, and a full fit tries each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from hmpc_ros.identify.library.constants import Constant, constants_of, equations_of, is_complete, reduced
from hmpc_ros.identify.shooting.fit import Fit, Shooting

TRIALS, TRIALS_EACH = 15, 12  # full fits, and more for each variable: a bound on the time, where nothing explains a log
RECONSIDERED, NEAR = 3, 20.0  # families that are fitted, if their scores are within this of the best
DOUBT = 0.02  # by which a proposal may be wrong
IMPERFECT = 200.0  # With more freedom in the process noise, any term explains some of it, so prices rise in step.


@dataclass
class Selection:
    shooting: Shooting
    price: Callable[[Constant], float]
    is_sound: Callable[[Fit], bool]
    pool: Callable[[Fit], Sequence[Constant]]  # what may be added to a fit
    shares_nothing: bool = True  # whether each constant stands in one term
    best: Fit | None = None
    tried: set[frozenset[Constant]] = field(default_factory=set)

    @property
    def strictness(self) -> float:
        return max(1.0, max(self.best.freedom) / IMPERFECT) if self.best else 1.0

    def score(self, fit: Fit, strictness: float | None = None) -> float:
        return fit.deviance + (strictness or self.strictness) * sum(map(self.price, fit.values))

    def offer(self, values: Mapping[Constant, float], delay: float, doubt: float = DOUBT, afresh: bool = False) -> bool:
        """Fit these constants, and keep them if they are the best so far."""
        size = len(self.shooting.densities)
        # An equation times a state is the same equation, though the linearisation takes it for another.
        if self.shares_nothing and is_complete(equations := equations_of(values, size)):
            values = constants_of(reduced(equations))
        if frozenset(values) in self.tried or len(self.tried) >= TRIALS + TRIALS_EACH * size:
            return False
        self.tried.add(frozenset(values))
        start = self.shooting.start(values, delay, doubt, None if afresh else self.best)
        to_beat = self.score(self.best) if self.best else np.inf
        fit = self.shooting.fitted(start, to_beat - self.strictness * sum(map(self.price, values)))
        if is_better := self.score(fit) < to_beat and self.is_sound(fit):
            self.best = fit
        return is_better

    def improve(self) -> None:
        """Add, drop and swap constants of the pool, until no proposal is better."""
        while (fit := self.best) and any(self.offer(values, fit.delay) for values in self._proposals(fit)):
            pass

    def reconsider(self, row: int, families: Sequence[Sequence[Constant]]) -> None:
        """Try the likeliest few of these families, each as the whole library of one equation."""
        if not (fit := self.best):
            return
        others = [each for each in fit.values if each[0][0] != row]
        joint = self.shooting.joint(fit, list(dict.fromkeys(chain(others, *families))), implicit=True)
        whole = joint.regression({each: self.price(each) for each in joint.constants})
        ranked = {}
        for family in families:
            allowed = (0, *joint.support([*others, *family]))
            regression = whole.of_only(allowed)
            support = regression.forward(min(len(allowed), len(others) + 25))
            support = regression.polish(regression.backward(support))
            ranked[tuple(allowed[index] for index in support)] = regression.score(support)
        likely = sorted(ranked, key=ranked.__getitem__)[:RECONSIDERED]
        near = ranked[likely[0]] + NEAR
        for support in likely:
            if ranked[support] < near:
                self.offer(joint.values(whole, support), fit.delay)

    def try_ratios(self, row: int, ratios: Sequence[Sequence[Constant]]) -> None:
        """Try the likeliest few of these as one equation's terms, from a denominator whose terms are alike in size."""
        if not (fit := self.best):
            return
        others = {each: value for each, value in fit.values.items() if each[0][0] != row}
        joint = self.shooting.joint(fit, list(dict.fromkeys(chain(others, *ratios))), implicit=True)
        scales, started = dict(zip(joint.constants, joint.scales[row], strict=True)), []
        for terms in ratios:
            below = [each for each in terms if scales[each]]
            fixed = others | {each: 1 / abs(scales[each]) / len(below) for each in below}
            started.append(joint.completed(fixed, [each for each in terms if each not in fixed]))
        for _, values in sorted(started, key=lambda each: each[0])[:RECONSIDERED]:
            self.offer(values, fit.delay)

    def _proposals(self, fit: Fit) -> Iterator[dict[Constant, float]]:
        joint = self.shooting.joint(fit, list(dict.fromkeys([*fit.values, *self.pool(fit)])))
        prices = {each: self.strictness * self.price(each) for each in joint.constants}
        loose, pinned = joint.regression(prices, list(fit.values)), joint.regression(prices)
        now = joint.support(list(fit.values))
        afresh = pinned.backward(pinned.forward(min(2 * len(now) + 10, joint.rows // 4)))
        for support in sorted({loose.polish(now), loose.polish(afresh), loose.best_move(now)}, key=loose.score):
            # The linearisation wrongs a distant proposal, so one that comes near is tried too.
            if support != now and loose.score(support) < loose.score(now) + 5:
                yield joint.values(loose, support)
