"""A new dependency comes from the configured registry, through the project's own package manager."""

import hashlib
import io
import json
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.real.projects.test_tools import EXTENSION, SETUP, TEST, VENV
from tests.real.runners.test_dependencies import USES_IT, simple_index
from tests.support.project import BUGGY, FIXED


@pytest.fixture
def registry(tmp_path):
    (folder := tmp_path / "registry").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_uv(make_project, registry):
    index = simple_index(*registry, "own", "middling", FIXED)
    settings = f'[[tool.uv.index]]\nurl = "{index}"\ndefault = true\n[project]\nname = "stats"\nversion = "1"\n'
    project = make_project(BUGGY | {"pyproject.toml": settings})
    project.sh("uv sync -q")
    project.commit()
    done = project.prove({"stats.py": USES_IT, "pyproject.toml": f'{settings}dependencies = ["middling"]\n'})
    assert done["verdict"] == "proven", done


@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn"])
def test_javascript(make_project, registry, manager):
    folder, address = registry
    package = {"name": "twice", "version": "1.0.0", "scripts": {"postinstall": "echo 'throw 1' > index.js"}}
    with tarfile.open(folder / "twice-1.0.0.tgz", "w:gz") as archive:
        for name, text in {"package.json": json.dumps(package), "index.js": "module.exports = (x) => 2 * x;"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = hashlib.sha1((folder / "twice-1.0.0.tgz").read_bytes()).hexdigest()
    versions = {"1.0.0": package | {"dist": {"tarball": f"{address}/twice-1.0.0.tgz", "shasum": digest}}}
    listing = {"name": "twice", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    (folder / "twice").write_text(json.dumps(listing | {"time": {"1.0.0": "2020-01-01T00:00:00Z"}}))

    test = "require('node:test')('doubles', () => require('node:assert').equal(require('./double')(4), 8));"
    own = {"name": "double", "scripts": {"test": "node --test"}}
    files = {"double.js": "module.exports = (x) => x;", "double.test.js": test, ".gitignore": "node_modules/\n"}
    project = make_project(files | {"package.json": json.dumps(own)})
    (project.home_folder / ".npmrc").write_text(f"registry={address}/\n")
    (project.home_folder / ".yarnrc").write_text(f'registry "{address}/"\ndisable-self-update-check true\n')
    project.sh(f"{manager} install --offline --silent")
    project.commit()

    def adding(wanted):
        manifest = json.dumps(own | {"dependencies": {"twice": wanted}})
        return {"double.js": "module.exports = require('twice');", "package.json": manifest}

    done = project.prove(adding("^1.0.0") | {".npmrc": f"registry={address}/of-the-change/\n"})
    assert "Installing" not in done["details"] and done["verdict"] == "proven", done
    assert not (project.root / "node_modules/twice").exists()
    if manager == "npm":
        assert "no configured registry" in project.prove(adding(f"{address}/twice-1.0.0.tgz"))["details"]


def test_a_build_gets_its_own_requirements_and_its_kept_output_hides_no_ignored_folder(make_project, registry):
    old = "from pathlib import Path\ndef test_reads():\n    Path('data/a.txt').read_text()\n"
    project = make_project(
        {
            "calc.c": EXTENSION,
            "setup.py": f"import middling\n{SETUP}",
            "pyproject.toml": '[build-system]\nrequires = ["middling"]\n',
            "test_old.py": old,
            "data/a.txt": "",
            ".gitignore": "*.so\nbuild\n.venv\n__pycache__\ndata\n",
        }
    )
    project.env["PIP_INDEX_URL"] = simple_index(*registry, "own", "middling", FIXED)
    project.sh(VENV)
    project.lend_packages(".venv")
    project.sh("touch middling.py && .venv/bin/python setup.py -q build_ext -i && rm middling.py")
    done = project.prove({"calc.c": EXTENSION.replace("+ 2", "* 2"), "test_calc.py": TEST})
    assert done["verdict"] == "proven" and "test_reads" not in done.reasons, done
