"""realgain as a stranger gets it: installed outside the checkout, in an environment of its own."""

import os
import sqlite3
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.projects import REPOSITORY


def install(project, source):
    """The dependencies are borrowed from this environment; realgain itself is not."""
    environment = project.home / "venv"
    venv.create(environment)
    python = environment / "bin/python"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "--python",
            python,
            "install",
            "--quiet",
            "--no-deps",
            source,
        ],
        check=True,
    )
    packages = next(environment.glob("lib/python*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    dvc = environment / "bin/dvc"
    dvc.write_text(f"#!{python}\nimport sys\nfrom dvc.cli import main\nsys.exit(main())\n")
    dvc.chmod(0o755)
    project.env["PATH"] = os.pathsep.join([str(python.parent), project.env["PATH"]])
    location = project.run("python", "-c", "import realgain; print(realgain.__file__)")
    assert Path(location.strip()).is_relative_to(environment)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_reaches_a_verdict_and_a_report(project, tmp_path, source):
    if source == "wheel":
        build = [sys.executable, "-m", "build", "--outdir", tmp_path / "dist", REPOSITORY]
        subprocess.run(build, check=True, capture_output=True)
        install(project, next((tmp_path / "dist").glob("*.whl")))
    else:
        install(project, f"git+{REPOSITORY.as_uri()}")
    project.init(settings=["repeats=1"])
    project.experiment("chunking=headings")
    assert project.comparison["questions"] == 105
    project.run("realgain", "report")
    assert "chunking=headings" in project.read("report.html")


def test_newer_formats_are_refused(project):
    project.init(settings=["repeats=1"])
    project.experiment()
    project.edit("eval/comparison.json", '"format": 1', '"format": 2')
    assert "Upgrade realgain" in project.run("realgain", "show", fails=True)
    with sqlite3.connect(project.root / ".git/realgain/calls.sqlite") as store:
        store.execute("PRAGMA user_version = 2")
    store.close()
    assert "Upgrade realgain" in project.experiment(fails=True)


def test_help_imports_no_heavy_library(project):
    imported = project.run("python", "-X", "importtime", "-c", "import realgain.cli.main")
    names = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "typer" in names
    assert names.isdisjoint({"numpy", "pandas", "scipy", "openai", "anthropic", "ollama", "dvc"})
    assert "nominate" in project.run("realgain", "--help")
