import re
import subprocess
import sys

import pytest

from tests.support.model_server import KEY, ModelServer, say
from tests.support.wire import HELLO
from truefleet.core.errors import UsageError
from truefleet.core.options import EngineOptions
from truefleet.engines.resolve import make


@pytest.fixture
def server(monkeypatch):
    with ModelServer(default=say("hi")) as server:
        for name, value in (server.env | {"OLLAMA_BASE_URL": server.url}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.mark.parametrize(
    ("name", "pool", "model", "tier", "provider"),
    [
        ("OpenAI:gpt-5", "openai", "gpt-5", "high", "openai"),
        ("gpt-5-mini", "openai", "gpt-5-mini", "high", "openai"),
        ("o3", "openai", "o3", "high", "openai"),
        ("ft:gpt-4o:acme::x1", "openai", "ft:gpt-4o:acme::x1", "high", "openai"),
        ("claude-sonnet-4-5", "anthropic", "claude-sonnet-4-5", "high", "anthropic"),
        ("grok-4", "xai", "grok-4", "high", "x-ai"),
        ("azure:mine", "azure", "mine", "high", "azure"),
        ("qwen/qwen3-coder:free", "openrouter", "qwen/qwen3-coder:free", "medium", "openrouter"),
        ("ollama:qwen3:8b", "ollama", "qwen3:8b", "local", ""),
        ("viapi:m", "viapi", "m", "low", ""),
        ("jimmy:m", "litellm", "m", "low", ""),
    ],
)
def test_a_name_finds_its_engine(server, name, pool, model, tier, provider):
    found, engine = make(name, {})
    assert (found, engine.model, engine.tier, engine.provider) == (pool, model, tier, provider)
    assert engine.slots == (24 if pool == "openrouter" else None)


@pytest.mark.parametrize("name", ["", "qwen3:8b", "gpt-oss:20b", "claude-code", "grok-build", "o3x", "models/a.gguf"])
def test_a_doubtful_name_is_not_guessed(name):
    with pytest.raises(UsageError, match="Use one of: codex, claude"):
        make(name, {})


@pytest.mark.parametrize(("name", "model"), [("litellm", "a"), ("jimmy", "a"), ("litellm:c", "c")])
@pytest.mark.parametrize("key", ["litellm", "Jimmy"])
def test_the_first_pinned_model_is_the_default(server, name, model, key):
    assert make(name, {key: EngineOptions(models=("a", "b"))})[1].model == model


@pytest.mark.parametrize(
    ("form", "path", "header"),
    [("openai", "/chat/completions", "authorization"), ("anthropic", "/v1/messages", "x-api-key")],
)
async def test_a_named_endpoint_gets_its_own_key_or_none(server, monkeypatch, form, path, header):
    monkeypatch.setenv("LAB_KEY", "lab-key")
    for key_env in "LAB_KEY", None:
        pool, engine = make("Lab:m", {"lab": EngineOptions(url=f"{server.url}/lab", format=form, key_env=key_env)})
        assert (pool, engine.tier, engine.billing) == ("lab", "medium", "metered")
        assert (await engine.complete(HELLO, len)).message.text == "hi"
    assert server.paths == [f"/lab{path}"] * 2
    assert server.headers[0][header].endswith("lab-key")
    assert header not in server.headers[1]
    assert KEY not in str(server.headers)


@pytest.mark.parametrize(
    ("name", "fields", "said"),
    [
        ("lab", {}, "model's name"),
        ("lab:m", {"key_env": "NO_KEY"}, "NO_KEY"),
        ("lab:m", {"url": "lab"}, "`url` setting"),
    ],
)
def test_a_bad_endpoint_is_explained(server, name, fields, said):
    with pytest.raises(UsageError, match=said):
        make(name, {"lab": EngineOptions(**{"url": server.url} | fields)})


def test_a_url_does_not_free_a_provider_from_its_rules(server):
    with pytest.raises(UsageError, match="not allowed"):
        make("openrouter:openai/gpt-5", {"openrouter": EngineOptions(url=server.url)})


def test_a_question_to_a_model_imports_nothing_that_only_commands_or_workers_need(project, model):
    model(say("So."))
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = re.findall(r"truefleet\.[\w.]+", project.truefleet("ask", "Why?", "--engine", "gpt-5").err)
    unneeded = r"truefleet\.(proof|engines\.(acp|cli_)|workspace\.(room|sandbox|process|network)|agent\.fenced)"
    assert "truefleet.agent.turn" in imported and not [name for name in imported if re.match(unneeded, name)]


def test_only_the_engine_that_is_named_is_imported(server):
    code = "import sys; from truefleet.engines.resolve import make; make('gpt-5', {}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    others = {f"truefleet.engines.{name}" for name in ("anthropic", "providers", "ollama", "openrouter", "codex")}
    assert "truefleet.engines.openai" in modules
    assert not others.intersection(modules)
