"""Describe the agents that have a short name: each one's command, and the files and variables that it needs."""

import re

from msgspec import Struct

from truefleet.core.options import Tier
from truefleet.engines.vendor_hosts import KNOWN_VENDORS

_VENDOR_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "XAI_API_KEY")


class AgentProfile(Struct, frozen=True):
    command: str
    log_in: str = "Log in to it in a terminal, and name its login and settings under `login` and `read`"
    hosts: tuple[str, ...] = KNOWN_VENDORS
    tier: Tier = "high"
    copied: tuple[str, ...] = ()  # globs in the home folder, for settings that the agent rewrites
    linked: tuple[str, ...] = ()  # globs for files that the agent only reads
    login: str = ""  # the JSON file in the home folder that it must be able to refresh
    passed: tuple[str, ...] = ()  # globs for the variables that it always gets
    keys: tuple[str, ...] = ()  # the variables that it also gets with `billing: key`
    plan_key: str = ""  # the variable whose key is a subscription's, and so is not metered
    fixed: dict[str, str] = {}
    provider_setting: str = ""  # the setting that chooses a provider by name, where the agent has each URL built in
    first_parties: tuple[str, ...] = ()  # the values of that setting which are not external

    def names_external_provider(self, settings: str) -> bool:
        pattern = rf"""{self.provider_setting}["']?\s*[:=]\s*["']?([\w-]+)"""
        return bool(self.provider_setting) and not set(re.findall(pattern, settings)) <= set(self.first_parties)


KNOWN_AGENTS = {
    "copilot": AgentProfile(
        "copilot --acp",
        "Set COPILOT_GITHUB_TOKEN: a job cannot reach a login in the system's keyring",
        hosts=("*.githubcopilot.com", "api.github.com", "*.ghe.com"),
        copied=(".copilot/config.json", ".copilot/settings.json", ".copilot/mcp-config.json"),
        linked=(
            *(".copilot/copilot-instructions.md", ".copilot/agents", ".copilot/skills"),
            *(".cache/copilot/pkg/*/*", "Library/Caches/copilot/pkg/*/*"),  # or it unpacks itself for every job
        ),
        # Not GH_TOKEN, with which an agent could write to the user's repositories.
        passed=("COPILOT_GITHUB_TOKEN", "COPILOT_MODEL", "COPILOT_PROVIDER_*", "COPILOT_OFFLINE", "*GH_HOST"),
        fixed={"COPILOT_AUTO_UPDATE": "false"},
    ),
    "cursor": AgentProfile(
        "cursor-agent acp",
        "Run `cursor-agent login`. On macOS, where that goes to the Keychain, set CURSOR_API_KEY",
        hosts=("*.cursor.sh", "*.cursorapi.com"),
        copied=(".cursor/cli-config.json", ".config/cursor/cli-config.json"),
        linked=(".local/share/cursor-agent/versions",),
        login=".config/cursor/auth.json",
        passed=("CURSOR_API_KEY",),
        plan_key="CURSOR_API_KEY",
    ),
    "goose": AgentProfile(
        "goose acp",
        "Export its provider's key, and give it `billing: key`: a job cannot reach the system's keyring",
        copied=(".config/goose/*.yaml", ".config/goose/.goosehints", ".config/goose/custom_providers/*"),
        passed=("GOOSE_PROVIDER*", "GOOSE_MODEL", "OPENAI_HOST", "ANTHROPIC_HOST", "OLLAMA_HOST"),
        keys=_VENDOR_KEYS,
        fixed={"GOOSE_DISABLE_KEYRING": "1", "GOOSE_MODE": "approve"},
        provider_setting="GOOSE_PROVIDER",
        first_parties=("anthropic", "openai", "google", "xai", "ollama"),
    ),
    "cline": AgentProfile(
        "cline --acp",
        "Sign in to Cline or ChatGPT with `cline auth`, or set CLINE_API_KEY and CLINE_PROVIDER",
        hosts=(*KNOWN_VENDORS, "api.cline.bot"),
        tier="medium",  # its own service forwards a request to any of many hosts
        copied=(".cline/data/settings/global-settings.json",),
        linked=(".cline/rules", ".cline/skills"),
        login=".cline/data/settings/providers.json",
        passed=("CLINE_API_KEY", "CLINE_PROVIDER", "CLINE_MODEL"),
        keys=_VENDOR_KEYS,
    ),
    "qwen-code": AgentProfile(
        "qwen --acp",
        "Sign in with `qwen`, or export its provider's key and give it `billing: key`",
        hosts=(*KNOWN_VENDORS, "*.qwen.ai", "*dashscope*.aliyuncs.com"),
        copied=(".qwen/settings.json", ".qwen/.env"),
        linked=(".qwen/QWEN.md", ".qwen/skills"),
        login=".qwen/oauth_creds.json",
        passed=("OPENAI_BASE_URL", "OPENAI_MODEL", "QWEN_MODEL"),
        keys=(*_VENDOR_KEYS, "DASHSCOPE_API_KEY"),
    ),
}
