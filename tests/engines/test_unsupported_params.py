import pytest
from msgspec.structs import replace

from tests.support.model_server import fail, say
from tests.support.wire import HELLO, HISTORY, scripted
from truefleet.core.chat import Message, Tuning
from truefleet.core.errors import EngineError

TUNED = replace(HISTORY, tuning=Tuning(0.2, "low", must_call=True))
STALE = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."


@pytest.mark.parametrize(
    ("name", "refusal", "field"),
    [
        ("openai", "Unsupported value: 'temperature' does not support 0.2 with this model.", "temperature"),
        ("xai", "Model grok-4 does not support parameter reasoningEffort.", "reasoning_effort"),
        ("anthropic", 'tool_choice: type "tool" and "any" are not supported for this model.', "tool_choice"),
        ("litellm", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens"),
    ],
)
async def test_what_a_model_refuses_is_left_out_from_then_on(name, refusal, field):
    async with scripted(name, fail(400, refusal), say("Yes."), fail(400, refusal)) as (engine, server):
        assert (await engine.complete(TUNED, None)).message.text == "Yes."
        with pytest.raises(EngineError, match="HTTP 400"):
            await engine.complete(TUNED, None)
    first, second, third = server.requests
    assert first.keys() - second.keys() == {field} and second == third


async def test_thinking_that_a_shortened_history_has_voided_is_left_out_and_newer_thinking_kept():
    def turn(signature):
        thought = f'{{"anthropic": [{{"type": "thinking", "thinking": "Hm.", "signature": "{signature}"}}]}}'
        return [Message("assistant", "So.", native=thought), Message("user", "Go on")]

    async with scripted("anthropic", fail(400, STALE), say("Yes."), say("Yes.")) as (engine, server):
        await engine.complete(replace(HELLO, messages=[*HELLO.messages, *turn("b2xk")]), None)
        await engine.complete(replace(HELLO, messages=[*HELLO.messages, *turn("b2xk"), *turn("bmV3")]), None)
    sent = [("b2xk" in str(body), "bmV3" in str(body)) for body in server.requests]
    assert sent == [(True, False), (False, False), (False, True)]
