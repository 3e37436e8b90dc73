"""Stage 7 for a fit by multiple shooting. Its innovations are white, so noise is drawn in place of blocks."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hmpc_ros.identify.equations.energies import RESAMPLES, TermEvidence, energies
from hmpc_ros.identify.equations.implicit import Equations
from hmpc_ros.identify.library.columns import Columns
from hmpc_ros.identify.library.constants import Constant, equations_of, reduced
from hmpc_ros.identify.regression.joint import Joint
from hmpc_ros.identify.shooting.fit import Fit


def shot_evidence(
    joint: Joint, fit: Fit, prices: Mapping[Constant, float], equations: Equations, columns: Columns
) -> list[list[TermEvidence]]:
    """`equations` are those of `fit`, reduced."""
    random, chosen, size = np.random.default_rng(0), list(fit.values), len(equations.rows)
    norms = np.sqrt(np.diag(joint.gram)[1:]) + 1e-300
    powers, axes = np.linalg.eigh(joint.gram[1:, 1:] / norms / norms[:, None])
    regression, support = joint.regression(prices, chosen), joint.support(chosen)
    drawn, kept = [], []
    for _ in range(RESAMPLES):
        noise = random.standard_normal(len(powers)) * (powers > 1e-12)
        gram = regression.gram.copy()
        gram[0, 1:] += norms * (axes @ (np.sqrt(np.abs(powers)) * noise)) / regression.norms[0] / regression.norms[1:]
        gram[1:, 0] = gram[0, 1:]
        # The target's own power follows, so that the chosen terms leave as much of it as before.
        again = replace(regression, gram=gram)
        gram[0, 0] += (
            again.solve(support) @ gram[list(support), 0]
            - regression.solve(support) @ regression.gram[list(support), 0]
        )
        drawn.append(reduced(equations_of(joint.values(again, support), size)).rows)
        kept.append(reduced(equations_of(joint.values(again, again.polish(support)), size)).rows)
    found = []
    for index, row in enumerate(equations.rows):
        values = [{term: value for value, term in rows[index]} for rows in drawn]
        shares = energies(row, columns.of([term for _, term in row]))
        found.append(
            [
                TermEvidence(
                    *(term, value, float(np.std([each.get(term, 0.0) for each in values])), float(share)),
                    sum(term in (each for _, each in rows[index]) for rows in kept) / RESAMPLES,
                )
                for (value, term), share in zip(row, shares, strict=True)
            ]
        )
    return found
