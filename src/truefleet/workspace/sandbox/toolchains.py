"""List what every command may read: the system, and the user's toolchains without their credentials."""

# ruff: noqa: PTH110, PTH113, SIM905  (pathlib's tests raise inside a folder that we cannot read)
import os
import re
import stat
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /etc/localtime /opt /sys /snap /nix /gnu/store
    /run/current-system /home/linuxbrew/.linuxbrew
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer
    /Library/Frameworks /Library/Java /Library/Preferences /Applications/Xcode.app /var/db/timezone /var/db/dyld
    /var/db/xcode_select_link /var/select
""".split()

# Folders that hold only tools, by the variable that finds them. With a private HOME, each variable must be set.
_ROOTS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NODENV_ROOT": ".nodenv",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "PNPM_HOME": ".local/share/pnpm",
    "COREPACK_HOME": ".cache/node/corepack",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
    "RUSTUP_HOME": ".rustup",
    "GOMODCACHE": "go/pkg/mod",
    "NUGET_PACKAGES": ".nuget/packages",
    "UV_TOOL_DIR": ".local/share/uv/tools",
    "POETRY_VIRTUALENVS_PATH": ".cache/pypoetry/virtualenvs",
    "WORKON_HOME": ".local/share/virtualenvs",
    "CYPRESS_CACHE_FOLDER": ".cache/Cypress",
    "PUPPETEER_CACHE_DIR": ".cache/puppeteer",
    "HF_HUB_CACHE": ".cache/huggingface/hub",
}
# Caches that their tools must be able to write. Without overlays, commands start with an empty one.
_WRITTEN_ROOTS = {
    "UV_CACHE_DIR": ".cache/uv",
    "PIP_CACHE_DIR": ".cache/pip",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "PDM_CACHE_DIR": ".cache/pdm",
    "HATCH_DATA_DIR": ".local/share/hatch",
    "PRE_COMMIT_HOME": ".cache/pre-commit",
    "MISE_STATE_DIR": ".local/state/mise",
    "MISE_CACHE_DIR": ".cache/mise",
    "GOCACHE": ".cache/go-build",
    "CCACHE_DIR": ".cache/ccache",
    "DENO_DIR": ".cache/deno",
}
# The same two kinds, for tools that find them from HOME. The settings and credentials beside them stay hidden.
_STORES = """
    .m2/repository .m2/wrapper .gradle/jdks .gem/ruby .local/share/gem/ruby .sdkman/candidates .yarn/berry/cache
    .pub-cache/hosted .hex/packages .ivy2/cache .cache/coursier .local/share/pdm/venvs .conda/envs
""".split()
_STORES += [
    f"Library/{name}"
    for name in (
        *("Python", "pnpm", "Java/JavaVirtualMachines", "Android/sdk", "Developer/Toolchains"),
        *("Application Support/fnm", "Application Support/pipx/venvs", "Application Support/uv/python"),
        *("Caches/ms-playwright", "Caches/Cypress", "Caches/pypoetry/virtualenvs", "Caches/node/corepack"),
    )
]
_WRITTEN_STORES = ".gradle/caches .gradle/wrapper .npm/_cacache .npm/_npx .cache/yarn .cache/pnpm .bun/install".split()
_XDG = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}
_NAMED = """
    GOROOT JAVA_HOME DOTNET_ROOT ANDROID_HOME GEM_HOME SDKROOT DEVELOPER_DIR
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT
    CARGO_HTTP_CAINFO
""".split()

# Lists of folders in which compilers and runtimes look for libraries.
_SEARCH_PATHS = """
    LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH LOCPATH
    PYTHONPATH NODE_PATH GEM_PATH RUBYLIB PERL5LIB CLASSPATH
""".split()

# Tools that read these from HOME get links in the private one. Cargo unpacks into `registry/src`, which stays private.
_CARGO = ("bin", "git", "registry/index", "registry/cache")
# Settings files, shared unless they hold credentials. They name the mirrors that tools download from.
_SETTINGS = """
    .tool-versions .config/mise/config.toml .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .config/go/env
    .config/pypoetry/config.toml .m2/settings.xml .m2/toolchains.xml .bundle/config .yarnrc.yml
""".split()
# These usually hold a login, so only their switches are shared: settings that are true, false or a program.
_SWITCH_FILES = (".npmrc", ".config/pnpm/rc")
_SWITCH = re.compile(rb"(?m)^[a-z-]+ *= *(?:true|false|/[\w/.-]*bin/\w+)(?=\s*$)")
_LOGIN = re.compile(rb"(?mi)^[^#\n]*((token|passw(or)?d|secret|_auth|ident|_key)\W*[=:>]|://[^/\s]*@|__\w+: *\S+:\w)")

# The folder above a `bin` is made fully readable only if it is clearly an installation: conda, Go, a JDK.
_INSTALLATION = ("conda-meta", "pkg/tool", "lib/modules")
_PREFIX = ("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")

_CREDENTIALS = """
    .ssh .gnupg .aws .azure .kube .docker/config.json .config/gcloud .config/gh .netrc .git-credentials .npmrc .pypirc
    .condarc .cargo/credentials .cargo/credentials.toml Library/Keychains
""".split()


class _Found(Struct, frozen=True):
    readable: tuple[str, ...]
    secret: tuple[str, ...]
    variables: dict[str, str]
    home_links: dict[str, Path]
    written_variables: dict[str, str]
    written_links: dict[str, Path]


def readable() -> tuple[str, ...]:
    return _found().readable


def secret() -> tuple[str, ...]:
    """Return the paths that stay hidden even inside a readable folder."""
    return _found().secret


def variables(*, is_layered: bool) -> dict[str, str]:
    """Return the variables that tell tools where their folders are. Writable caches are included only with overlays."""
    return _found().variables | (_found().written_variables if is_layered else {})


def home_links(*, is_layered: bool) -> dict[str, Path]:
    """Return the links that a private home needs, by their paths in it."""
    return _found().home_links | (_found().written_links if is_layered else {})


def home_files() -> dict[str, bytes]:
    """Return the content of the settings files that a private home needs, by their paths in it."""
    files = {name: _in_home(name, dict(os.environ)) for name in _SWITCH_FILES}
    readable = {name: Path(file) for name, file in files.items() if os.path.isfile(file) and os.access(file, os.R_OK)}
    return {name: b"\n".join([*_SWITCH.findall(file.read_bytes()), b""]) for name, file in readable.items()}


def folders() -> list[Path]:
    """Return the tools' folders that commands may write under an overlay."""
    named = [
        Path(path) for name, path in variables(is_layered=True).items() if name not in _NAMED or name == "GEM_HOME"
    ]
    return [path for path in (*named, *home_links(is_layered=True).values()) if path.name != "bin"]


def folder_variables() -> set[str]:
    """Return the names of the variables that only we may set for a command."""
    return {*_ROOTS, *_WRITTEN_ROOTS}


def searched(env: Mapping[str, str]) -> list[Path]:
    """Return the library folders that a command's variables name."""
    entries = [Path(entry) for name in _SEARCH_PATHS for entry in env.get(name, "").split(os.pathsep)]
    return list(map(Path, _existing(entries)))


def base_python(venv: Path) -> list[str]:
    """Return the paths of a virtual environment's base Python. An agent may have made it, so accept only a real one."""
    python = venv / "bin/python"
    if not (os.path.isfile(venv / "pyvenv.cfg") and os.path.isfile(python)):
        return []
    folder = python.resolve().parent
    if folder.name != "bin" or not any(folder.parent.glob("lib*/p*y*/os.py")):
        return []
    return _existing([python, *(path for path in _prefix(folder) if path.resolve().is_relative_to(folder.parent))])


def installation(program: Path) -> list[Path]:
    """Return the folders that `program` needs, judging by the targets of its symlinks."""
    real = program.resolve()
    if "node_modules" in real.parts:
        return [Path(*real.parts[: real.parts.index("node_modules") + 1])]
    folders = [folder for folder in {program.parent, real.parent} if folder.name == "bin"]
    return [path for folder in folders for path in (*_prefix(folder), *map(Path, base_python(folder.parent)))]


def _found() -> _Found:
    names = ("HOME", "PATH", "CARGO_HOME", "GOPATH", "VIRTUAL_ENV", *_XDG.values(), *_ROOTS, *_WRITTEN_ROOTS, *_NAMED)
    return _discover(tuple((name, os.environ[name]) for name in names if os.environ.get(name)))


@cache
def _discover(environ: tuple[tuple[str, str], ...]) -> _Found:
    env, home = dict(environ), Path.home()
    if "GOPATH" in env:
        env.setdefault("GOMODCACHE", env["GOPATH"].split(os.pathsep)[0] + "/pkg/mod")
    if "POETRY_CACHE_DIR" in env:
        env.setdefault("POETRY_VIRTUALENVS_PATH", env["POETRY_CACHE_DIR"] + "/virtualenvs")
    written = {name: env.get(name, _in_home(default, env)) for name, default in _WRITTEN_ROOTS.items()}
    written = {name: path for name, path in written.items() if os.path.exists(path) and not is_personal(Path(path))}
    written_links = {name: Path(path) for name in _WRITTEN_STORES if os.path.exists(path := _in_home(name, env))}
    places = {name: env.get(name, _in_home(default, env)) for name, default in _ROOTS.items()}
    places |= {name: env[name] for name in _NAMED if name in env}
    places = {name: path for name, path in places.items() if os.path.exists(path)}

    cargo = Path(env.get("CARGO_HOME", f"{home}/.cargo"))
    links = {f".cargo/{name}": cargo / name for name in _CARGO}
    links |= {name: Path(_in_home(name, env)) for name in _STORES}
    settings = {name: Path(_in_home(name, env)) for name in _SETTINGS}
    settings |= {f".cargo/{name}": cargo / name for name in ("config.toml", "config")}
    links |= {name: file for name, file in settings.items() if _has_no_credentials(file)}
    links |= {f".local/lib/{folder.name}": folder for folder in home.glob(".local/lib/python*")}  # pip --user
    links = {name: path for name, path in links.items() if os.path.exists(path)}

    folders = env.get("PATH", os.defpath).split(os.pathsep)
    if "VIRTUAL_ENV" in env:
        folders.append(env["VIRTUAL_ENV"] + "/bin")
    programs = [path for folder in dict.fromkeys(folders) for path in _on_path(Path(folder))]
    tools = _existing([*map(Path, places.values()), *links.values(), *programs, home / ".gradle/caches"])
    secrets = [home, *(home / name for name in _CREDENTIALS), *cargo.glob("credentials*"), *_root_only_files("/etc", 2)]
    system = [path for path in _SYSTEM if os.path.exists(path)]
    closed = tuple(str(path) for path in secrets if str(path) not in ("/", *system))
    return _Found((*system, *tools), closed, places, links, written, written_links)


def _in_home(name: str, env: dict[str, str]) -> str:
    """Return the path `name` in the user's home folder, or where an XDG variable has moved it."""
    for folder, variable in _XDG.items():
        if variable in env and name.startswith(f"{folder}/"):
            return env[variable] + name.removeprefix(folder)
    return f"{Path.home()}/{name}"


def _on_path(folder: Path) -> Iterator[Path]:
    if not folder.is_absolute() or not os.access(folder, os.R_OK | os.X_OK) or not folder.is_dir():
        return
    yield folder
    if folder.resolve() in (Path("/usr/bin"), Path("/usr/sbin"), Path("/bin"), Path("/sbin")):
        return
    if folder.name == "bin":
        yield from _prefix(folder)
    elif (folder.name == "shims" and (folder.parent / "versions").is_dir()) or folder.parent.name == "node_modules":
        yield folder.parent
    with os.scandir(folder) as entries:
        links = [Path(entry) for entry in entries if entry.is_symlink() and os.path.isfile(entry)]
    # A link that stays in its folder, as most do, leads to nothing new.
    for link in links:
        if len(link.readlink().parts) > 1 and os.access(link, os.X_OK):
            yield from (link, *installation(link))


def _prefix(bin_folder: Path) -> list[Path]:
    prefix = bin_folder.parent
    if is_personal(prefix):
        return [bin_folder]
    if any(os.path.exists(prefix / marker) for marker in _INSTALLATION):
        return [prefix]
    return [prefix / name for name in _PREFIX]


def is_personal(folder: Path) -> bool:
    """Return whether `folder` is a general-purpose one, such as the home folder, which no tool may be granted."""
    real, home = os.path.realpath(folder), os.path.realpath(Path.home())
    general = [f"{home}/{name}" for name in (".local", ".local/share", ".config", ".cache", "Library")]
    return real in ("/", "/tmp", "/private/tmp", "/var", "/run", *general) or f"{home}/".startswith(f"{real}/")


def _existing(paths: list[Path]) -> list[str]:
    return [str(p) for p in dict.fromkeys(paths) if p.is_absolute() and os.path.exists(p) and not is_personal(p)]


def _has_no_credentials(file: Path) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK) and not _LOGIN.search(file.read_bytes())


def _root_only_files(folder: str, depth: int) -> Iterator[str]:
    """Yield the files that only root may read, such as password hashes.

    Root owns them, so dropping capabilities does not hide them.
    """
    if os.geteuid() or not depth:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_symlink() and not entry.stat().st_mode & stat.S_IROTH:
                yield entry.path
            elif entry.is_dir(follow_symlinks=False):
                yield from _root_only_files(entry.path, depth - 1)
