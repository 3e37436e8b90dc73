"""Free swings recorded by Kaheman, Fasel, Bramburger, Strom, Kutz and Brunton (arXiv:2205.06231)."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import io, signal

from hmpc_ros import load_model
from hmpc_ros.cli.main import main
from hmpc_ros.systems.identified.products import Factor

FOLDER = Path(os.environ.get("HMPC_DATA", "")) / "pendulum"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="HMPC_DATA does not name the folder of real logs")


def differentiated(cells, links):
    angles = np.hstack(list(cells.ravel()))[:links]
    return [signal.savgol_filter(angles, 81, 5, deriv=order, delta=0.001)[:, 81:-81] for order in range(3)]


def textbook_accelerations(fitted, held_out):
    """Each link's equation, with viscous joint friction, by least squares."""
    links = len(fitted[0])

    def forces(link, angles, rates, accelerations):
        apart, others = angles[link] - angles, np.arange(links) != link
        swing = np.cos(apart) * accelerations + np.sin(apart) * rates**2
        return np.vstack([swing[others], np.sin(angles[link]), rates[max(link - 1, 0) : link + 2]]).T

    angles, rates, _ = held_out
    mass, right = np.tile(np.eye(links), (angles.shape[1], 1, 1)), np.zeros(angles.T.shape)
    for link in range(links):
        values = np.linalg.lstsq(forces(link, *fitted), fitted[2][link], rcond=None)[0]
        others = np.arange(links) != link
        mass[:, link, others] = -values[: links - 1] * np.cos(angles[link] - angles[others]).T
        right[:, link] = forces(link, angles, rates, 0 * rates) @ values
    return np.linalg.solve(mass, right[..., None])[..., 0]


def published_gravity_ratios(name, links):
    """For each link, its gravity torque over its own inertia."""
    stored = io.loadmat(FOLDER / f"EstimatedParameters_{name}Pendulum.mat")
    (values,) = (value.ravel() for key, value in stored.items() if not key.startswith("__"))
    if links == 1:
        values = values[[1, 0, 2, 3, 4]]
    masses, centres, lengths, inertias, _ = np.split(values, np.cumsum([links, links, links - 1, links]))
    carried, lengths = masses[::-1].cumsum()[::-1] - masses, np.append(lengths, 0)
    return values[-1] * (masses * centres + carried * lengths) / (inertias + masses * centres**2 + carried * lengths**2)


@pytest.mark.parametrize(("name", "links"), [("Single", 1), ("Double", 2), ("Triple", 3)])
def test_the_angles_alone_predict_as_well_as_the_textbook_equations(name, links, tmp_path):
    path = FOLDER / f"{name}PendulumDataForParameterEstimation.mat"
    angles = ",".join(f"Y_id.{link + 1}" for link in range(links))
    assert main(["identify", str(path), "--variable", "Y_id", "--angles", angles, "--out", str(tmp_path)]) == 0
    fitted, held_out = (differentiated(io.loadmat(path)[key], links) for key in ("Y_id", "Y_vad"))
    model = load_model(tmp_path)
    ours, textbook = (
        np.sqrt(np.mean((predicted - held_out[2].T) ** 2, axis=0))
        for predicted in (model.acceleration(np.vstack(held_out[:2]).T), textbook_accelerations(fitted, held_out))
    )
    found = [
        -summand.coefficient
        for own, row in zip(np.eye(links, dtype=int), model.system.constants.equations, strict=True)
        for summand in row
        if summand.factors == (Factor("sin", multipliers=tuple(own)),)
    ]
    published = published_gravity_ratios(name, links)
    print(f"errors {ours.round(3)}, textbook {textbook.round(3)}; gravity {found}, published {published.round(2)}")
    assert (ours < 1.2 * textbook).all()
    assert found == pytest.approx(published, rel=0.03)
