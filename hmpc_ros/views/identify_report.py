"""The identification report: what each stage saw, from the spectra to the simulated model."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import imsave

from hmpc_ros.arrays import Array
from hmpc_ros.identify.equations.extrapolation import REACH
from hmpc_ros.identify.equations.ratios import inertia_ratios, meaning
from hmpc_ros.identify.library.collinearity import correlation, remove_collinear
from hmpc_ros.identify.pipeline import Discovery
from hmpc_ros.identify.regression.consensus import by_guess, normalised
from hmpc_ros.identify.regression.selection import EquationFit
from hmpc_ros.systems.base import System
from hmpc_ros.views import identify_figures as figures
from hmpc_ros.views.identify_runs import animation, restart_steps, runs
from hmpc_ros.views.report import data_uri, embedded, write_report

MAX_MATRIX = 200  # terms in the correlation matrices
MAX_CLUSTERS, MAX_GUESSED = 6, 30


@dataclass(frozen=True)
class Heatmap:
    """A pixel for each cell. The page scales it up and sets the labels as text, so they stay sharp at any size."""

    image: str
    rows: Sequence[str]
    columns: Sequence[str]

    @classmethod
    def of(cls, values: Array, rows: Sequence[str], columns: Sequence[str], signed: bool = False) -> "Heatmap":
        """`values` run from 0 to 1, or from −1 if `signed`."""
        buffer = io.BytesIO()
        imsave(buffer, values, vmin=-int(signed), vmax=1, cmap="RdBu_r" if signed else "Blues", format="png")
        return cls(data_uri(buffer.getvalue(), "image/png"), rows, columns)


def write_identify_report(
    path: Path, discovery: Discovery, source: str, notes: Sequence[str] = (), reference: System | None = None
) -> None:
    """`notes` say what the reader of the log dropped or assumed."""
    names, steps = discovery.recording.variables, restart_steps(discovery)
    free = runs(discovery, reference=reference)
    write_report(
        path,
        "identify.html",
        title=f"Equations of {source}",
        discovery=discovery,
        notes=notes,
        equations=[_equation(discovery, index) for index in range(len(names))],
        inertias=[(names[j], names[i], ratio) for (i, j), ratio in inertia_ratios(discovery.equations).items()],
        collinear=_collinear(discovery),
        spectra=embedded(figures.spectra_figure(discovery)),
        signals=embedded(figures.signals_figure(discovery)),
        accelerations=embedded(figures.accelerations_figure(discovery)),
        rate_spectra=embedded(figures.rate_spectra_figure(discovery)),
        columns=embedded(figures.columns_figure(discovery)),
        terms=embedded(figures.terms_figure(discovery)),
        animation=data_uri(animation(discovery, *runs(discovery, steps)), "image/gif"),
        restart=steps * discovery.period,
        free_run=embedded(figures.free_run_figure(discovery, *free)),
        free_animation=data_uri(animation(discovery, *free), "image/gif"),
        has_reference=reference is not None,
        reach=REACH,
    )


def _collinear(discovery: Discovery) -> dict[str, Any]:
    recording, write = discovery.recording, discovery.notation.term
    terms = discovery.libraries[-1].terms[:MAX_MATRIX]
    found = remove_collinear(terms, len(recording.variables), len(recording.inputs))
    cosines = correlation(discovery.column_filter.terms(terms, discovery.segments).reshape(-1, len(terms)).T)
    labels, kept = [write(term) for term in terms], [terms.index(term) for term in found.kept]
    return {
        "before": Heatmap.of(cosines, labels, labels, signed=True),
        "after": Heatmap.of(cosines[np.ix_(kept, kept)], [labels[i] for i in kept], [labels[i] for i in kept], True),
        "pairs": [(write(dropped), write(first)) for dropped, first in found.pairs],
        "identities": [write(term) for term in found.identities],
    }


def _equation(discovery: Discovery, index: int) -> dict[str, Any]:
    found, write = discovery.evidence[index], discovery.notation.term
    smallest_one = normalised(np.array([each.coefficient for each in found]))
    return {
        "name": discovery.notation.derivatives[index],
        **{name: getattr(discovery.verdict, name)[index] for name in ("error", "noise", "worst", "beyond")},
        "terms": [
            {
                "text": write(each.term),
                "meaning": meaning(each.term, index, discovery.libraries[0].states),
                "scaled": scaled,
                "found": each,
            }
            for each, scaled in zip(found, smallest_one, strict=True)
        ],
        "sweep": _sweep(discovery, discovery.chosen.fits[index]),
    }


def _sweep(discovery: Discovery, fit: EquationFit) -> dict[str, Any] | None:
    """Every solution, cluster by cluster, and the best clusters."""
    agreed, labels = fit.consensus, [discovery.notation.term(term) for term in fit.terms]
    if not agreed.solutions:
        return None
    ranked = [(rank, member) for rank, cluster in enumerate(agreed.clusters, 1) for member in cluster.members]
    order, used = [member for _, member in ranked], np.flatnonzero(agreed.activations.any(axis=0))
    rows = [
        f"{rank}: {labels[agreed.solutions[member].guess]}, {agreed.solutions[member].threshold:.2g}"
        for rank, member in ranked
    ]
    shades = 0.55 * agreed.activations
    shades[range(len(shades)), [solution.guess for solution in agreed.solutions]] = 1
    distances = agreed.distances[np.ix_(order, order)]
    return {
        "activations": Heatmap.of(shades[order][:, used], rows, [labels[column] for column in used]),
        "distances": Heatmap.of(1 - distances / max(distances.max(), 1), rows, [str(rank) for rank, _ in ranked]),
        "guesses": _guesses(fit, labels),
        "clusters": [
            (cluster, ", ".join(labels[column] for column in (0, *cluster.support)))
            for cluster in agreed.clusters[:MAX_CLUSTERS]
        ],
    }


def _guesses(fit: EquationFit, labels: Sequence[str]) -> dict[str, Any]:
    """A column for each left-hand guess. The equation's own derivative is 1; or the guess, where that is missing."""
    solved = by_guess(fit.consensus, fit.regression)
    used = sorted(
        {column for _, values, _ in solved for column in values}, key=lambda each: (each not in (0, *fit.support), each)
    )
    scaled = [
        {column: value / (values.get(0) or values[solution.guess]) for column, value in values.items()}
        for solution, values, _ in solved
    ]
    return {
        "heads": [(labels[solution.guess], missed) for solution, _, missed in solved],
        "rows": [(labels[column], [values.get(column) for values in scaled]) for column in used[:MAX_GUESSED]],
    }
