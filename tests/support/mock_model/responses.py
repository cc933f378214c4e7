"""OpenAI's Responses API, and the names of Codex's tools."""

import json
import shlex
import uuid

from . import openai
from .script import (
    CACHED_TOKENS,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Conversation,
    Deliver,
    Fault,
    Read,
    Reply,
    Response,
    Say,
    Shell,
    UsageLimit,
    Write,
    stream,
)


def serves(path: str) -> bool:
    return path == "/v1/responses"


def conversation(path: str, body: str) -> Conversation:
    request = json.loads(body)
    items = request["input"]
    offered = [tool for holder in (request, *items) for tool in holder.get("tools") or ()]
    return Conversation(
        model=request["model"],
        prompt="\n".join(openai.text(item["content"]) for item in items if item.get("role") == "user"),
        tools=tuple(each.get("name", "") for tool in offered for each in tool.get("tools", [tool])),
        can_write=not _has_schema(request),  # Both roles are offered the same tools.
        turn=sum(item.get("role") == "assistant" or item.get("type", "").endswith("_call") for item in items),
        results=tuple(openai.text(item["output"]) for item in items if item.get("type", "").endswith("_call_output")),
        body=body,
    )


def response(asked: Conversation, reply: Reply) -> Response:
    match reply:
        case Fault.CONTEXT_FULL:
            return _events({"type": "response.failed", "response": json.loads(openai.error(reply).body)})
        case Fault() | UsageLimit():
            return openai.error(reply)
        case Say(text):
            return _item({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        case Read(path):
            return response(asked, Shell(f"cat {shlex.quote(path)}"))
        case Write(path, content):
            return response(asked, Shell(f"printf %s {shlex.quote(content)} > {shlex.quote(path)}"))
        case Shell(command):
            return response(asked, Call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000}))
        case Deliver(keys):
            return response(asked, reply.in_words if asked.can_write else Say(json.dumps(keys)))
        case Call(tool, arguments) if "exec" in asked.tools:  # The model calls its tools from JavaScript.
            code = f"text(await tools.{tool}({json.dumps(arguments)}))"
            return _item({"type": "custom_tool_call", "call_id": uuid.uuid4().hex, "name": "exec", "input": code})
        case Call(tool, arguments):
            server, _, name = tool.rpartition("__")
            call = {
                "call_id": uuid.uuid4().hex,
                "namespace": server or None,
                "name": name,
                "arguments": json.dumps(arguments),
            }
            return _item({"type": "function_call", **call})
    raise TypeError(f"not a reply: {reply!r}")


def _has_schema(request: dict) -> bool:
    return "format" in (request.get("text") or {})


def _item(item: dict) -> Response:
    usage = {
        "input_tokens": INPUT_TOKENS + CACHED_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    }
    done = {"type": "response.completed", "response": {"id": uuid.uuid4().hex, "usage": usage}}
    return _events({"type": "response.output_item.done", "item": item}, done)


def _events(*events: dict) -> Response:
    return stream({"type": "response.created", "response": {}}, *events)
