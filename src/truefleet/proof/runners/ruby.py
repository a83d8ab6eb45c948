"""Read Ruby's runners through `hooks/truefleet_ruby.rb`. The canary is appended to a real test file."""

from pathlib import Path

from truefleet.proof.check_results import TestResult
from truefleet.proof.runners.base import template
from truefleet.proof.runners.event_log import Hooked


class _Ruby(Hooked):
    programs = ("ruby",)

    def identify(self, file: str, name: str) -> str:
        return f"{file} > {name}"

    def unit(self, test: TestResult) -> str:
        return test.file

    def can_host(self, test: TestResult, source: str) -> bool:
        return test.file.endswith(".rb") and "\n__END__" not in source

    def plant(self, host: Path, canary: str) -> tuple[Path, str]:
        return host, template(self.name, canary)


class RSpec(_Ruby):
    name = "rspec"


class Minitest(_Ruby):
    name = "minitest"


class TestUnit(_Ruby):
    name = "test-unit"
