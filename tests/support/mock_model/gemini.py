"""The Gemini API, and the names of Gemini CLI's tools."""

import json
import re
import time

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

_PATH = re.compile(r"/v1beta/models/(.+):streamGenerateContent")
_FAULTS = {
    Fault.RATE_LIMIT: (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota. Please retry in 0.1s."),
    Fault.NO_CREDIT: (403, "PERMISSION_DENIED", "This API method requires billing to be enabled."),
    Fault.UNAUTHORIZED: (401, "UNAUTHENTICATED", "Request had invalid authentication credentials."),
    Fault.CONTEXT_FULL: (
        400,
        "INVALID_ARGUMENT",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
    ),
    Fault.OVERLOADED: (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    Fault.SERVER_ERROR: (500, "INTERNAL", "An internal error has occurred."),
    Fault.UNKNOWN_MODEL: (404, "NOT_FOUND", "The model is not found for API version v1beta."),
}


def serves(path: str) -> bool:
    return bool(_PATH.fullmatch(path))


def conversation(path: str, body: str) -> Conversation:
    request = json.loads(body)
    said = [part for content in request["contents"] if content["role"] == "user" for part in content["parts"]]
    tools = tuple(each["name"] for tool in request.get("tools", ()) for each in tool.get("functionDeclarations", ()))
    answers = [part["functionResponse"]["response"] for part in said if "functionResponse" in part]
    return Conversation(
        model=_PATH.fullmatch(path)[1],
        prompt="\n".join(part["text"] for part in said if "text" in part),
        tools=tools,
        can_write="write_file" in tools,
        turn=sum(content["role"] == "model" for content in request["contents"]),
        results=tuple("\n".join(map(str, answer.values())) for answer in answers),
        body=body,
    )


def response(asked: Conversation, reply: Reply) -> Response:
    match reply:
        case Fault():
            return _error(*_FAULTS[reply])
        case UsageLimit(resets_at):
            delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{resets_at - time.time():f}s"}
            return _error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.", delay)
        case Say(text):
            return _stream({"text": text[: len(text) // 2]}, {"text": text[len(text) // 2 :]})
        case Read(path):
            return response(asked, Call("read_file", {"file_path": path}))
        case Write(path, content):
            return response(asked, Call("write_file", {"file_path": path, "content": content}))
        case Shell(command):
            return response(asked, Call("run_shell_command", {"command": command}))
        case Deliver():
            return response(asked, reply.in_words)
        case Call(tool, arguments):
            return _stream({"functionCall": {"name": tool, "args": arguments}})
    raise TypeError(f"not a reply: {reply!r}")


def _error(code: int, status: str, message: str, *details: dict) -> Response:
    body = json.dumps({"error": {"code": code, "status": status, "message": message, "details": details}})
    return Response(code, {"content-type": "application/json"}, body)


def _stream(*parts: dict) -> Response:
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    chunks[-1]["usageMetadata"] = {
        "promptTokenCount": INPUT_TOKENS + CACHED_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    }
    return stream(*chunks)
