import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import hmpc_ros
from hmpc_ros.systems.registry import system_class

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE = ("tutorial/first-flight.md", "tutorial/own-system.md", "how-to/view.md", "how-to/limits.md")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def python_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def links(page):
    """Each as the file that it names, and its anchor."""
    targets = [link.partition("#") for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_anchors_and_paths_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)
    for path in re.findall(r"(?<![\w/.])(?:hmpc_ros|test|examples|config|docs)/[\w/.-]*[\w/]", page.read_text()):
        assert (ROOT / path).exists()


def test_the_readme_links_to_every_page_and_every_picture_is_shown():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}
    assert set((ROOT / "docs/images").iterdir()) <= {path for page in PAGES for path, _ in links(page)}


def test_every_page_that_the_code_names_exists():
    files = [path for name in ("hmpc_ros", "launch", "config", "examples") for path in (ROOT / name).rglob("*.*")]
    for file in [*files, ROOT / "run", ROOT / "Dockerfile", ROOT / "package.xml"]:
        if file.is_file() and file.suffix != ".pyc":
            for path in re.findall(r"docs/[\w/-]+\.md", file.read_text()):
                assert (ROOT / path).is_file(), file


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "run: python docs/generate.py"


def test_one_table_of_constants_serves_every_pendulum():
    one, two, three = (system_class(f"pendulum{links}")().constants.model_dump() for links in (1, 2, 3))
    assert one == two == three


def test_the_api_page_lists_exactly_what_is_exported():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs/reference/python.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(hmpc_ros.__all__)
    assert all(getattr(hmpc_ros, name) for name in listed)


def test_the_pages_and_the_examples_use_only_what_is_exported():
    for code in [*map(python_of, PAGES), *(path.read_text() for path in (ROOT / "examples").rglob("*.py"))]:
        assert set(re.findall(r"\bhmpc_ros\.(\w+)", code)) <= set(hmpc_ros.__all__)


def test_the_design_page_gives_the_layers_that_are_enforced():
    enforced = re.search(r"^layers =\n((?:    .*\n)+)", (ROOT / "setup.cfg").read_text(), re.MULTILINE)[1]
    packages = [
        {name for name in line.split() if (ROOT / "hmpc_ros" / name).is_dir()} for line in enforced.splitlines()
    ]
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/design.md").read_text(), re.MULTILINE)
    assert [set(re.findall(r"\w+", row)) for row in rows] == [layer for layer in reversed(packages) if layer]


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_pages_python_runs(name, tmp_path):
    (tmp_path / "page.py").write_text(python_of(ROOT / "docs" / name))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout
