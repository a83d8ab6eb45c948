"""Ruby."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from truefleet.proof.languages.base import Build, Language, Suite, Survey, nearest
from truefleet.proof.languages.files import text
from truefleet.proof.runners.ruby import Minitest, RSpec, TestUnit

_TEST_FILES = "{test,spec}/**/{test_*,*_test,spec_*,*_spec}.rb"
_TEST_CLASS = re.compile(r"(?m)^\s*class \S+ < (Mini[Tt]est|Test::Unit)::")


class Ruby(Language):
    suffixes = ("rb",)
    manifests = ("Gemfile", "Rakefile", ".rspec")
    test_call = r"\b(rspec|(rake|rails) (test|spec)|ruby .*-I ?\S*test)\b"
    test_files = r"test[_-][^/]*\.rb|[^/]*_spec\.rb"
    runner_files = r"\.rspec"
    tool_files = {"rubocop": r"\.rubocop[\w.]*\.yml", "rake": r"Rakefile"}
    runners = (RSpec(), Minitest(), TestUnit())
    # RUBYOPT has no quoting, so a path with a space is found through RUBYLIB.
    hook_setup = """
        case $RUBYOPT@$TRUEFLEET_HOOKS in
        *truefleet_ruby*) ;;
        *@*" "*) export RUBYLIB="$TRUEFLEET_HOOKS${RUBYLIB:+:$RUBYLIB}" RUBYOPT="-rtruefleet_ruby $RUBYOPT" ;;
        *) export RUBYOPT="-r$TRUEFLEET_HOOKS/truefleet_ruby $RUBYOPT" ;;
        esac
    """

    def suites(self, survey: Survey) -> Iterator[Suite]:
        for folder in survey.projects(*self.manifests) or [survey.folder]:
            tests = [
                file.as_posix()
                for file in survey.files
                if file.suffix == ".rb" and (survey.folder / file).is_relative_to(folder)
            ]
            has_specs = any(re.search(r"(^|/)spec/.*_spec\.rb$", name) for name in tests)
            has_tests = any(
                re.search(r"(^|/)test/(.*/)?(test_.*|.*_test|spec_.*|.*_spec)\.rb$", name) for name in tests
            )
            rakefile = text(folder / "Rakefile")
            is_minitest = "minitest" in text(folder / "spec/spec_helper.rb") or (
                "TestTask" in rakefile and "RSpec" not in rakefile
            )
            if has_specs and not is_minitest:
                yield Suite(folder, _with_bundler(folder, ["rspec"]))
            if has_tests and (folder / "bin/rails").is_file():
                yield Suite(folder, ["bin/rails test"])
            elif has_tests or (has_specs and is_minitest):
                tasks = ["rake test"] if re.search(r"TestTask|task\W+test\b", rakefile) else []
                yield Suite(folder, _with_bundler(folder, [*tasks, _load_all(_TEST_FILES)]))
            elif not has_specs and (found := _with_test_classes(folder, [survey.folder / name for name in tests])):
                yield Suite(folder, _with_bundler(folder, [_load_all(found)]))
            has_rubocop = "rubocop" in text(folder / "Gemfile.lock") or shutil.which("rubocop")
            if has_rubocop and (folder / ".rubocop.yml").is_file():
                yield Suite(folder, _with_bundler(folder, ["rubocop"]), "if it passes")

    def builds(self, root: Path, ignored: Sequence[Path]) -> Iterator[Build]:
        extensions = [path for path in ignored if path.suffix in (".so", ".bundle") and path.is_file()]
        for folder in {nearest(path, root, "Rakefile") for path in extensions}:
            if folder and "ExtensionTask" in text(folder / "Rakefile"):
                outputs = [path for path in extensions if path.is_relative_to(folder)]
                yield Build(
                    folder, " || ".join(_with_bundler(folder, ["rake compile"])), outputs, r"\brake\b.*\bcompile\b"
                )


def _load_all(pattern: str) -> str:
    script = f"""Dir[{json.dumps(pattern)}].sort.each {{ |file| require "./" + file }}"""
    return f"ruby -Ilib -Itest -Ispec -e {shlex.quote(script)}"


def _with_test_classes(folder: Path, files: Sequence[Path]) -> str:
    """Return a pattern for the files of each folder that holds test classes under other names than the usual."""
    places = {file.parent.relative_to(folder).as_posix() for file in files if _TEST_CLASS.search(text(file))}
    plain = sorted(place for place in places if re.fullmatch(r"[\w/-]*test[\w/-]*", place))
    return f"{{{','.join(plain)}}}/*.rb" if plain else ""


def _with_bundler(folder: Path, commands: list[str]) -> list[str]:
    """Return the commands with and without Bundler. Bundler comes first if a lock file shows that it is in use."""
    bundled = [f"bundle exec {command}" for command in commands] if (folder / "Gemfile").is_file() else []
    return [*bundled, *commands] if (folder / "Gemfile.lock").is_file() else [*commands, *bundled]
