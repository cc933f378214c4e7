"""What the ACP bridge is told, and what its events say about a run. None of this needs the `acp` extra."""

from typing import Any

from pydantic import Field

from swarm.core.agent import Ending
from swarm.core.config import McpServer
from swarm.core.model import Model
from swarm.runtimes.events import Cost, Count, Event
from swarm.runtimes.faults import Fault, diagnose
from swarm.runtimes.narration import Delta, Told, called, returned, warned
from swarm.runtimes.stream import StreamReader

_AUTH_REQUIRED = -32000
_DONE = ("completed", "failed")


class Session(Model):
    read_only: bool
    exchange: str
    model: str | None = None
    mcp: dict[str, McpServer] = Field(default_factory=dict)


class _Tokens(Event):
    input_tokens: Count
    output_tokens: Count
    total_tokens: Count
    thought_tokens: Count = 0
    cached_read_tokens: Count = 0
    cached_write_tokens: Count = 0


class _Cost(Event):
    amount: Cost


class AcpReader(StreamReader):
    log_in = "Log in with the agent's own command, or check its key and credit."

    def take(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "update", "update": dict(update)}:
                self._updated(update)
            case {"type": "permission", "id": str(id), "title": str(title), "allowed": bool(allowed)}:
                self._called(id, running=allowed)
                self.denied += [] if allowed else [title]
            case {"type": "error", "message": str(message)}:
                self.ended = True
                self.fault = diagnose(message.strip(), _status(event.get("code")))
            case {"type": "result", "stop": str(stop)}:
                self.ended = True
                if stop != "end_turn":
                    ending = Ending.CONTEXT_FULL if stop == "max_tokens" else Ending.CRASHED
                    self.fault = Fault(ending, f"the agent stopped for the reason {stop}")
                self._counted(_Tokens.model_validate(event.get("usage")))
            case _:
                pass

    def _updated(self, update: dict[str, Any]) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                self.progress()
                self.words += text
            case {"sessionUpdate": "tool_call", "toolCallId": str(id)}:
                self._called(id, running=update.get("status") not in _DONE)
            case {"sessionUpdate": "tool_call_update", "toolCallId": str(id), "status": status} if status in _DONE:
                self.calls.discard(id)
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD"} as cost}:
                self.usage = self.usage.but(cost_usd=_Cost.model_validate(cost).amount or None)
            case _:
                pass

    def _called(self, id: str, running: bool) -> None:
        self.progress()
        self.words = ""
        self.calls = self.calls | {id} if running else self.calls - {id}

    def _counted(self, tokens: _Tokens) -> None:
        """Some agents count the cached tokens as input too, which shows in the total."""
        cached, output = tokens.cached_read_tokens, tokens.output_tokens + tokens.thought_tokens
        fresh = tokens.input_tokens + tokens.cached_write_tokens
        twice = cached if fresh + cached + tokens.output_tokens > tokens.total_tokens else 0
        self.usage = self.usage.but(input_tokens=max(fresh - twice, 0), cached_tokens=cached, output_tokens=output)


def _status(code: object) -> int | None:
    """Some agents give the provider's HTTP status as their error's code."""
    return 401 if code == _AUTH_REQUIRED else code if isinstance(code, int) and 400 <= code < 600 else None


def tell(event: dict[str, Any]) -> Told:
    match event:
        case {"update": {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}}:
            yield Delta(text)
        case {"update": {"sessionUpdate": "tool_call" | "tool_call_update" as kind, **call}}:
            if kind == "tool_call":
                yield called(str(call.get("title")), call.get("rawInput"))
            if call.get("status") in _DONE:
                yield returned(_text(call.get("content")), call.get("status") == "failed")
        case {"type": "permission", "title": title, "allowed": allowed}:
            yield called("allowed:" if allowed else "denied:", title)
        case {"type": "error", "message": message}:
            yield warned(message)
        case {"type": "result"}:
            yield Delta("\n")
        case _:
            pass


def _text(content: object) -> str:
    match content:
        case list():
            return "\n".join(map(_text, content))
        case {"content": {"text": str(text)}}:
            return text
        case _:
            return ""
