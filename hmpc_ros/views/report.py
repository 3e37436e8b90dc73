"""Self-contained HTML reports: one file, with its pictures inside, and users' text escaped."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from hmpc_ros.files import write_atomically
from hmpc_ros.views.figures import png


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def embedded(figure: Figure, dpi: int = 100) -> str:
    """A figure as the `src` of an image."""
    return data_uri(png(figure, dpi), "image/png")


def write_report(path: Path, template: str, **content: Any) -> None:
    """Render one of `templates/`, each of which extends `page.html`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hmpc_ros.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_atomically(path, environment.get_template(template).render(**content))
