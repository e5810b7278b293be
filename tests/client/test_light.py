"""semrecall-client as its pyproject.toml lays it out, among only the libraries that it names."""

import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
LIGHT, WHOLE = (tomllib.loads((ROOT / f / "pyproject.toml").read_text()) for f in ("client", "."))


def installed_with(requirements):
    for needed in map(Requirement, requirements):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            yield (found := distribution(needed.name))
            yield from installed_with(found.requires or ())


@pytest.fixture
def site(tmp_path):
    wheel = LIGHT["tool"]["hatch"]["build"]["targets"]["wheel"]
    links = {name: ROOT / "client" / name for name in wheel["only-include"]}
    links |= {target: ROOT / "client" / source for source, target in wheel["force-include"].items()}
    for library in installed_with(LIGHT["project"]["dependencies"]):
        tops = {file.parts[0] for file in library.files} - {"..", "__pycache__"}
        links |= {top: library.locate_file(top) for top in tops}
    for name, source in links.items():
        (link := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(source)
    (about := tmp_path / "site/semrecall_client-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: semrecall-client\nVersion: 1\n")
    return tmp_path / "site"


def python(paths, *arguments):
    """Without the site-packages of this environment."""
    environment = {"PYTHONPATH": ":".join(map(str, paths)), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-S", *arguments]
    done = subprocess.run(command, env=environment, cwd=paths[0], capture_output=True, text=True)
    return done.stdout + done.stderr


def test_it_posts_and_scores_and_otherwise_says_what_to_install(site, serve):
    printed = python([site], Path(__file__).with_name("light_pipeline.py"), serve(worker=False))
    assert printed.count("The light client works.") == 1, printed
    assert python([site], "-m", "semrecall").startswith("Only semrecall-client is installed")


def test_other_programs_and_typos_get_the_usual_import_errors(site):
    assert "ModuleNotFoundError" in python([site], "-c", "import semrecall, polars")
    assert "ImportError: cannot import name" in python([site], "-c", "from semrecall import typo")


def test_the_whole_package_is_used_where_both_are_installed(site):
    where = "import semrecall.api; print(semrecall.__file__, 'tune' in dir(semrecall))"
    assert python([site, ROOT / "app"], "-c", where) == f"{ROOT}/app/semrecall/__init__.py True\n"


def test_its_requirements_are_among_those_of_the_whole_package():
    assert set(LIGHT["project"]["dependencies"]) < set(WHOLE["project"]["dependencies"])
