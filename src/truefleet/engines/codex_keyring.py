"""Give a job the login that Codex keeps in the system's keyring, which no job may reach.

The user's own Codex is asked for its access token, and refreshes that itself. The job gets no refresh token.
"""

import base64
import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from truefleet.core.version import VERSION

QUESTIONS = "".join(
    f"{json.dumps(message)}\n"
    for message in (
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "truefleet", "version": VERSION}}},
        {"method": "initialized"},
        {"id": 2, "method": "getAuthStatus", "params": {"includeToken": True, "refreshToken": False}},
    )
)


def answer_in(line: bytes) -> dict[str, Any] | None:
    """Return the answer to the last of the questions, if this line of `codex app-server` holds it."""
    with suppress(ValueError, AttributeError):
        if (message := json.loads(line)).get("id") == 2:
            return message.get("result") or {}
    return None


def login_file(answer: dict[str, Any]) -> bytes | None:
    if not (token := answer.get("authToken")):
        return None
    if answer.get("authMethod") == "apikey":
        return json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": token}).encode()
    tokens = {"id_token": token, "access_token": token, "refresh_token": "", "account_id": _account_of(token)}
    now = datetime.now(UTC).isoformat()
    return json.dumps({"auth_mode": "chatgptAuthTokens", "tokens": tokens, "last_refresh": now}).encode()


def _account_of(token: str) -> Any:
    with suppress(ValueError, LookupError, TypeError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return claims["https://api.openai.com/auth"]["chatgpt_account_id"]
    return None
