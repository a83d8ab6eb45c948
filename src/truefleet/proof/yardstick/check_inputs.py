"""Follow the checks' commands through the base tree, to the scripts, recipes and data that they use."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

from truefleet.core.grammars import language, suffix
from truefleet.proof.shell import ShellCall, commands, locate
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.makefile import Makefile
from truefleet.proof.yardstick.manifests import scripts_reached
from truefleet.proof.yardstick.tree_reader import Files

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
JUSTFILES = ("justfile", "Justfile", ".justfile")
PYTEST_SETTINGS = ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini")
JS_SETTINGS = (
    *(
        f"{tool}.config.{end}"
        for tool in ("jest", "vitest", "vite")
        for end in ("js", "ts", "mjs", "cjs", "mts", "json")
    ),
    *(f".mocharc.{end}" for end in ("js", "cjs", "json", "yml", "yaml")),
    "package.json",
)
ENTRY_FILES = (*MAKEFILES, *PYTEST_SETTINGS, *JS_SETTINGS)

INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z|da)?sh|node|tsx|ts-node|deno|ruby|perl|php|lua|source|\.|coverage")
RUNNER = re.compile(
    r"\b(py\.?test|unittest|jest|vitest|mocha|ava|bats|rspec|tox|nox|ctest)\b|--test\b"
    r"|\b(go|cargo|npm|yarn|pnpm|make|dotnet|mvn)\W+(run\W+)?(test|check)\b"
)
TEST_NAME = re.compile(r"(?i)(^|[_.-]|run|self|smoke)(tests?|specs?|e2e|smoke|ci)($|[_.-])")
COMPARES = re.compile(r"\b(diff|cmp|grep)\b|\bexit 1\b|(?m:^\s*(test|\[\[?) )")
LOADS = re.compile(
    r"""\b(?:setupFiles\w*|global(?:Setup|Teardown)|test(?:Environment|Runner|Sequencer|ResultsProcessor)"""
    r"""|snapshotSerializers|reporters|runner|require)["']?\s*:\s*(\[[^\]]*\]|\S+)"""
)
# A file that a command takes a value from, unless that value is only compared with a fixed one.
READS = re.compile(
    r"""(?:\$\(|`)(?:shell )?(?:(?:cat|head|tail|jq|cut|tr|file)\b[^()|`\n]*?[ <]|< ?)["']?([\w./-]+)["']? *[)`|]"""
    r"""(?!"? +(?:[=!]=?|-[a-z]{2}) +["']?\w)|\bread\b[\w -]*< *([\w./-]+)"""
)
FILE_OPTION = re.compile(
    r"(?:^|\s)(?:--(?:require|import|loader|config|config-file|rcfile|test-reporter)|-[rcp])[ =](\S+)"
)


class CheckInputs:
    def __init__(self, files: Files, checks: Sequence[str], prefix: str) -> None:
        self.files = files
        self.text = ""  # the text of every command that the checks expand to
        self.folders = {prefix}  # where commands run
        self.judges: set[str] = set()  # patterns for scripts, settings and expected output
        self.subjects: set[str] = set()  # scripts under test
        # make targets by Makefile, including a Makefile that would take precedence if it existed
        self.goals: dict[str, set[str]] = {}
        self.scripts: set[str] = set()  # script names, from any package.json
        self._seen: set[tuple[str, str]] = set()
        for check in checks:
            self._follow(check, prefix)

    def runs_tool(self, tool: str) -> bool:
        pattern = r"coverage|-cov" if tool == "coverage" else re.escape(tool)
        return bool(re.search(rf"(?<![a-z])({pattern})(?![a-z])", self.text))

    def judged_by(self, path: str) -> bool:
        return any(fnmatch.fnmatchcase(path, pattern) or path == pattern for pattern in self.judges)

    def names_file(self, name: str) -> bool:
        """Return whether the checks' expanded commands name this file. False if no file decides their result."""
        return bool(self.judges and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", self.text))

    def _follow(self, script: str, folder: str) -> None:
        if (script, folder) in self._seen or len(self._seen) > 200:
            return
        self._seen.add((script, folder))
        self.text += f"{script}\n"
        read = ("".join(found) for found in READS.findall(script))
        self.judges.update(
            locate(folder, word) for word in read if not (path_patterns.is_code(word) or path_patterns.describes(word))
        )
        for command in commands(script):
            if command.words[0] == "cd" and command.words[1:]:
                if "$" not in command.words[1]:
                    self.folders.add(folder := locate(folder, command.words[1]))
            else:
                self._command(command, folder)

    def _command(self, command: ShellCall, folder: str) -> None:
        first, *arguments = command.words
        program, line = posixpath.basename(first), " ".join(command.words)
        operands = [word for word in arguments if not word.startswith(("-", "<", ">")) and word != "$_"]
        inputs = re.findall(r"< (\S+)", line) if command.captured else []
        self.judges.update(locate(folder, word) for word in inputs if not path_patterns.is_code(word))
        if runner := RUNNER.search(line):
            self._runner(line, folder)
        if program in ("make", "gmake", "just"):
            self._make(line, folder, JUSTFILES if program == "just" else MAKEFILES)
        elif program in ("npm", "pnpm", "yarn", "bun"):
            self._package(line, operands, folder)
        elif program in ("diff", "cmp"):
            expected = [word for word in operands if path_patterns.EXPECTATION.search(word)] or operands[-1:]
            paths = (locate(folder, word) for word in expected)
            self.judges.update(path for path in paths if not self._is_generated_code(path))
        elif "doctest" in arguments:
            self.judges.update(locate(folder, word) for word in operands if suffix(word) not in ("py", ""))
        elif INTERPRETER.fullmatch(program) and "-c" in arguments[:1]:
            if program.endswith("sh"):
                self._follow(" ".join(arguments[1:]), folder)
        elif INTERPRETER.fullmatch(program) and not runner:
            if operands := [word for word in operands if word != "run"]:
                script = operands[0].replace(".", "/") + ".py" if "-m" in arguments[:1] else operands[0]
                self._script(locate(folder, script), operands[1:], command.captured, folder)
        elif "/" in first:
            self._script(locate(folder, first), operands, command.captured, folder)
        elif program in ("cat", "sha256sum", "md5sum", "shasum", "grep"):
            self.judges.update(
                locate(folder, word)
                for word in operands
                if path_patterns.EXPECTATION.search(word) or "-c" in arguments[:1]
                if program != "grep" or "-f" in arguments
            )
        if not INTERPRETER.fullmatch(program) or runner:
            self.judges.update(locate(folder, word) for word in re.findall(r"--(?:config\S*|rcfile)[ =](\S+)", line))

    def _runner(self, line: str, folder: str) -> None:
        """Follow what a test runner loads besides its tests, as named by its command line and settings."""
        python = re.search(r"py\.?test|tox|nox", line)
        paths = [locate(folder, name) for name in (PYTEST_SETTINGS if python else JS_SETTINGS)]
        self.files.load(paths)
        settings = "\n".join(map(self.files.text, paths))
        if python:
            line += " ".join(re.findall(r"(?ms)^addopts\s*=(.*?)(?=^\S+\s*=|^\[|\Z)", settings))
            line = re.sub(r"""["',\[\]\s]+""", " ", line)
            self.text += f"{line}\n"
            self.judges.update(f"*{glob}" for glob in re.findall(r"--doctest-glob[ =](\S+)", line))
            for patterns in re.findall(r"(?m)^python_files\s*=(.*)", settings):
                self.judges.update(f"*{glob}" for glob in re.findall(r"[\w*]*\w[\w*]*\.py", patterns))
        loaded = FILE_OPTION.findall(line) + re.findall(
            r"[\w./-]+", " ".join(LOADS.findall(settings.replace("<rootDir>", ".")))
        )
        for word in (each for each in loaded if "*" not in each):  # unittest's `-p` takes a pattern, and loads nothing
            path = locate(folder, word)
            self.judges |= {
                path,
                *(f"{path}.{end}" for end in ("js", "ts")),
                locate(folder, word.replace(".", "/") + ".py"),
            }
        for word in line.split()[1:]:
            if path_patterns.is_code(path := locate(folder, word.partition("::")[0])) and self._is_test_script(path):
                self.judges.add(path)
        if found := re.search(r"\b(tox|nox)\b", line):
            self._follow_text(self.files.text(locate(folder, "tox.ini" if found[1] == "tox" else "noxfile.py")), folder)

    def _make(self, line: str, folder: str, candidates: Sequence[str]) -> None:
        options = dict(re.findall(r" (-[Cf]) ?(\S+)", line))
        self.folders.add(folder := locate(folder, options.get("-C", ".")))
        goals = {word for word in re.sub(r" -[Cf] ?\S+", "", line).split()[1:] if re.fullmatch(r"[^-\d][^=]*", word)}
        paths = [locate(folder, name) for name in ([options["-f"]] if "-f" in options else candidates)]
        self.files.load(paths)
        for path in paths:
            self.goals.setdefault(path, set()).update(goals or {""})
        source = next(filter(None, map(self.files.text, paths)), "")
        included = [locate(folder, name) for name in Makefile(source).includes()]
        makefile = Makefile("\n".join([source, *map(self.files.text, included)]))
        reached = makefile.reached(goals or {""})
        for path in included:
            self.goals.setdefault(path, set()).update(reached)
        for rule in makefile.checking(reached):
            # A file with a target's name would make `make` skip that target as up to date.
            self.judges.update(locate(folder, name) for name in rule.names if re.fullmatch(r"[\w-]+", name))
            for recipe in makefile.recipe(rule):
                self._follow(recipe, folder)

    def _package(self, line: str, operands: list[str], folder: str) -> None:
        if found := re.search(r" (?:--prefix|--cwd|--dir|-C)[ =](\S+)", line):
            self.folders.add(folder := locate(folder, found[1]))
        wanted = {"test" if word == "t" else word for word in operands}
        scripts = scripts_reached(self.files.before(locate(folder, "package.json")) or b"", wanted)
        self.scripts |= wanted | set(scripts)
        for script in scripts.values():
            self._follow(script, folder)

    def _script(self, path: str, arguments: list[str], captured: bool, folder: str) -> None:
        if "/bin/" in f"/{path}" and INTERPRETER.fullmatch(program := posixpath.basename(path)):
            self._command(ShellCall([program, *arguments], captured), folder)
            return
        source, name = self.files.text(path), posixpath.basename(path)
        shell = not language(path) and not re.match(r"#!.*(python|node)", source)
        if path_patterns.is_test(path) or TEST_NAME.search(name):
            judges = True
        elif captured or not source:
            judges = False
        elif shell:
            judges = bool(
                path_patterns.JUDGE_NAME.search(name)
                or RUNNER.search(source)
                or any(map(path_patterns.is_test, re.findall(r"[\w*.-]*[/*][\w*./-]*", source)))
                or (not arguments and COMPARES.search(source))
            )
        else:
            starts_runner = RUNNER.search(source) and re.search(
                r"subprocess|child_process|pytest\.main|os\.system", source
            )
            judges = bool(path_patterns.JUDGE_NAME.search(name) or starts_runner or self._is_test_script(path))
        if judges:
            self.judges.add(path)
            (self._follow if shell else self._follow_text)(source, folder)
            self.folders.add(posixpath.dirname(path))
        else:
            self.subjects.add(path)
            if captured:
                data = (
                    word
                    for word in arguments
                    if path_patterns.DATA.search(word) and not path_patterns.SETTINGS.search(word)
                )
                self.judges.update(locate(folder, word) for word in data)

    def _is_generated_code(self, path: str) -> bool:
        """Return whether a file that a check compares is generated code, which the check only requires to be up to
        date.
        """
        if not language(path) or path_patterns.is_testlike(path) or path_patterns.EXPECTATION.search(path):
            return False
        if language(path) == "go":
            return True
        return any(
            user != path and path_patterns.IMPORT.search(line)
            for user, line in self.files.grep([path_patterns.stem(path)])
        )

    def _is_test_script(self, path: str) -> bool:
        """Return whether a file asserts things about other code, and not about functions of its own."""
        source = self.files.text(path)
        own = re.findall(
            r"(?m)^(?:export )?(?:async )?(?:def|class|function|const(?= \w+ = \(.*=>)) +(?!main\b"
            r"|[Tt]est|check|assert|expect)(\w+)",
            source,
        )
        asserted = "\n".join(line for line in source.splitlines() if re.search(r"\b(assert|expect)", line))
        return (
            bool(asserted)
            and not any(re.search(rf"\b{name}\b", asserted) for name in own)
            and (
                not own
                or bool(
                    path_patterns.JUDGE_NAME.search(posixpath.basename(path))
                    or re.search(r"(?m)^\s*(def test|(test|it)\()", source)
                )
            )
        )

    def _follow_text(self, source: str, folder: str) -> None:
        """Follow a script that is not shell, reading its lists of strings and `commands` settings as commands."""
        self.text += f"{source}\n"
        calls = re.findall(r"""(?:run|call|check_output|Popen|system|exec\w*|spawn\w*)\(\s*\[?([^)\]]*)""", source)
        settings = re.findall(r"(?ms)^commands\w*\s*=(.*?)(?=^\S|\Z)", source)
        for script in settings + [re.sub(r"[,\[\s]+", " ", call).replace("sys.executable", "python") for call in calls]:
            self._follow(script, folder)
