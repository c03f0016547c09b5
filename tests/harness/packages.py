"""The clients as users get them: packed from a copy of clients/, and installed elsewhere."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from .server import ROOT, WAIT_S

NODE_MODULES = ROOT / "tests/node_modules"
LEFTOVERS = shutil.ignore_patterns("node_modules", "dist", "build", "*.egg-info", "__pycache__")


def run(*command, cwd, **settings):
    """The output of a command that must succeed. `settings` add to its environment."""
    done = subprocess.run(command, cwd=cwd, env={**os.environ, "no_proxy": "*", **settings},
                          text=True, capture_output=True, timeout=5 * WAIT_S)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def python_package(tmp_path_factory):
    """A folder for PYTHONPATH. This process can import from it too."""
    return install_wheel(tmp_path_factory.getbasetemp() / "wheel")


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    """A project with the package installed, whose dist/ has the examples and tests/clients."""
    return install_npm_package(tmp_path_factory.getbasetemp() / "npm")


# Each file that imports a fixture gets a copy of its own.
@functools.cache
def install_wheel(folder):
    shutil.copytree(ROOT / "clients/python", folder / "source", ignore=LEFTOVERS)
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
    run(*pip, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "./source", cwd=folder)
    shutil.rmtree(folder / "source")
    wheel, = folder.glob("deskbox-*-py3-none-any.whl")
    run(*pip, "install", "--no-index", "--no-deps", "--target", "site", wheel, cwd=folder)
    assert (folder / "site/deskbox/py.typed").exists()
    sys.path.insert(0, str(folder / "site"))
    return folder / "site"


@functools.cache
def install_npm_package(folder):
    source, project = folder / "source", folder / "project"
    npm = ["npm", "--offline", "--no-audit", "--no-fund", "--cache", folder / "cache"]
    shutil.copytree(ROOT / "clients/typescript", source, ignore=LEFTOVERS)
    (source / "node_modules").symlink_to(NODE_MODULES)
    run(*npm, "pack", "--pack-destination", folder, cwd=source)
    shutil.rmtree(source)
    run("tar", "-czf", "ws.tgz", "-C", NODE_MODULES, "ws", cwd=folder)

    shutil.copytree(ROOT / "clients/examples", project, ignore=LEFTOVERS)
    shutil.copytree(ROOT / "tests/clients", project, dirs_exist_ok=True)
    (project / "package.json").write_text('{"type": "module"}')
    run(*npm, "install", *folder.glob("*.tgz"), cwd=project)
    for name in ["@anthropic-ai", "@google", "openai", "playwright-core", "@types"]:
        (project / "node_modules" / name).symlink_to(NODE_MODULES / name)
    # scripts/lint checks the examples' types. Here one file shows that the package has its own.
    tsc = NODE_MODULES / ".bin/tsc"
    run(tsc, "--noCheck", "--noResolve", cwd=project)
    (project / "typed.json").write_text(
        '{"extends": "./tsconfig.json", "include": ["main_job.ts"]}')
    run(tsc, "--project", "typed.json", "--noEmit", "--lib", "esnext", cwd=project)
    return project
