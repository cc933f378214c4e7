"""OpenAI's Chat Completions API, and the names of OpenCode's tools."""

import json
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
    return path == "/v1/chat/completions"


def conversation(path: str, body: str) -> Conversation:
    request = json.loads(body)
    tools = tuple(tool["function"]["name"] for tool in request.get("tools", ()))

    def texts(role: str) -> tuple[str, ...]:
        return tuple(openai.text(message.get("content")) for message in request["messages"] if message["role"] == role)

    return Conversation(
        model=request["model"],
        prompt="\n".join(texts("user")),
        tools=tools,
        can_write="write" in tools,
        turn=len(texts("assistant")),
        results=texts("tool"),
        body=body,
    )


def response(asked: Conversation, reply: Reply) -> Response:
    match reply:
        case Fault() | UsageLimit():
            return openai.error(reply)
        case Say(text):
            return _stream({"content": text}, "stop")
        case Read(path):
            return response(asked, Call("read", {"filePath": path}))
        case Write(path, content):
            return response(asked, Call("write", {"filePath": path, "content": content}))
        case Shell(command):
            return response(asked, Call("bash", {"command": command, "description": "Run it"}))
        case Deliver():
            return response(asked, reply.in_words)
        case Call(tool, arguments):
            function = {"name": tool, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
            return _stream({"tool_calls": [call]}, "tool_calls")
    raise TypeError(f"not a reply: {reply!r}")


def _stream(delta: dict, finish_reason: str) -> Response:
    usage = {
        "prompt_tokens": INPUT_TOKENS + CACHED_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
    }
    return stream(
        {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage},
    )
