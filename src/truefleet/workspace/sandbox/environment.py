"""The variables that a command gets, and the private folders that they name."""

# ruff: noqa: SIM905
import os
from functools import cache
from pathlib import Path

from truefleet.core.nesting_limit import MARK, inner_mark
from truefleet.workspace.git import Git
from truefleet.workspace.history import config_text
from truefleet.workspace.sandbox import temporary, toolchains
from truefleet.workspace.sandbox.visible_files import Access

_ALLOWED = """
    PATH LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_NUMERIC LC_TIME TZ USER LOGNAME TERM
    VIRTUAL_ENV CONDA_PREFIX PYENV_VERSION RBENV_VERSION NODENV_VERSION RUSTUP_TOOLCHAIN RUSTFLAGS
    GOFLAGS GOTOOLCHAIN CGO_ENABLED GEM_PATH CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS PKG_CONFIG_PATH LD_LIBRARY_PATH
    GOPRIVATE GONOSUMDB GOEXPERIMENT GOWORK LIBRARY_PATH CPATH CMAKE_PREFIX_PATH NODE_PATH CONDA_DEFAULT_ENV
    MAMBA_ROOT_PREFIX UV_PROJECT_ENVIRONMENT UV_PYTHON BUNDLE_GEMFILE BUNDLE_PATH POETRY_VIRTUALENVS_IN_PROJECT SHELL
""".split()
_PROXIES = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy".split()
SAVED_PATH = "TRUEFLEET_PATH"
# Where a sandbox that can move folders also shows the scratch folder. Jest's cache is valid only at the same path.
MOUNTED_SCRATCH = Path("/tmp/.truefleet")


def allowed_variables() -> dict[str, str]:
    """Return the user's variables that every command gets: those for the locale and the toolchains."""
    return {name: os.environ[name] for name in _ALLOWED if name in os.environ}


def environment(access: Access) -> dict[str, str]:
    scratch = access.scratch.absolute()
    is_new = not os.path.lexists(scratch / "home")
    _prepare_scratch(scratch, is_layered=bool(access.moved))
    tmp = MOUNTED_SCRATCH / "tmp" if access.moved else temporary.prepare(scratch, is_new=is_new)
    return {
        "PATH": os.defpath,
        **allowed_variables(),
        **{name: os.environ[name] for name in _PROXIES if access.network and name in os.environ},
        "UV_OFFLINE": str(int(not access.network)),  # or uv fails, although its cache has all that it needs
        **({} if access.network else {"npm_config_fetch_retries": "0"}),  # or npm waits over a minute before it fails
        **toolchains.variables(is_layered=bool(access.moved)),
        "HOME": str(scratch / "home"),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(tmp)),
        "TMPPREFIX": f"{tmp}/zsh",  # where zsh keeps its here-documents
    }


def through_proxy(port: int) -> dict[str, str]:
    """Return the variables that send a command's requests to our proxy, except requests to its own loopback."""
    url = f"http://127.0.0.1:{port}"
    proxies = {name: "localhost,127.0.0.1,::1" if name.upper() == "NO_PROXY" else url for name in _PROXIES}
    return proxies | {"NODE_USE_ENV_PROXY": "1", "UV_OFFLINE": "0", "npm_config_fetch_retries": "2"}


def create_home(home: Path, *, is_layered: bool = False) -> None:
    """Create a private home folder, with links to the toolchains' files in the user's home folder."""
    home.mkdir()
    (home / f".{MARK}").write_text(inner_mark())
    for profile in (".profile", ".zprofile"):  # a login shell, which Codex starts, resets PATH
        (home / profile).write_text(f'export PATH="${{{SAVED_PATH}:-$PATH}}"\n')
    for name, target in toolchains.home_links(is_layered=is_layered).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)
    for name, content in toolchains.home_files().items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content)
    (home / ".gitconfig").write_bytes(os.fsencode(_git_settings(Path.home())))


@cache
def _git_settings(users_home: Path) -> str:
    """Return the user's git identity and default branch, which tests that make a repository rely on."""
    query = ("config", "--global", "--includes", "-z", "--get-regexp", r"^(user\.(name|email)|init\.defaultbranch)$")
    rows = os.fsdecode(Git(Path("/")).attempt(*query).stdout).split("\0")[:-1]
    return config_text(row.partition("\n")[::2] for row in rows)


def _prepare_scratch(scratch: Path, *, is_layered: bool) -> None:
    # Once commands have run, they control this folder, and we must not write through a link that they made.
    scratch.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(scratch / "tmp"):
        (scratch / "tmp").mkdir()
    if not os.path.lexists(scratch / "home"):
        create_home(scratch / "home", is_layered=is_layered)
