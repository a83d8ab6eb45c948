"""The keys for what is outside the team: files, hosts, servers and logs."""

from typing import ClassVar, Literal

from msgspec import field

from truefleet.core.options import Seconds, Text
from truefleet.core.pipeline.base_types import Keys, Limit, Names


class Permissions(Keys, frozen=True):
    write: Names = ()  # Globs of what may change
    deny: Names = ()  # Globs of what the file tools may not touch


class Security(Keys, frozen=True):
    SPELLINGS: ClassVar = {"AllowedHosts": "HttpAllowedHosts"}
    file_system_sandbox_path: str = ""  # The folder to work in
    file_system_permissions: Permissions = Permissions()
    http_allowed_hosts: Names = ()  # With none, the HTTP tools reach only ApiProfiles
    allow_private_hosts: bool = False
    allow_shell_execution: bool = True
    read_file_size_limit: Limit = 0  # Characters of one read; by default 20,000


class Server(Keys, frozen=True):
    SPELLINGS: ClassVar = {"sse": "http"}
    name: Text
    transport: Literal["stdio", "http"] = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    working_directory: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)


class ApiProfile(Keys, frozen=True):
    SPELLINGS: ClassVar = {"Headers": "DefaultHeaders"}
    base_url: Text
    default_headers: dict[str, str] = field(default_factory=dict)  # ${NAME} is a variable of the environment
    timeout_seconds: Seconds | None = None


class LogKeys(Keys, frozen=True):
    path: str = ""  # Written when the run stops


class Checkpoint(Keys, frozen=True):
    mode: str = ""
    path: str = ""


class Telemetry(Keys, frozen=True):
    otlp_endpoint: str = ""
    service_name: str = ""
