"""GitHub's published description: checking requests and replies, and filling in the fields that no test cares for."""

import json
import re

from jsonschema import Draft4Validator, validators
from jsonschema.exceptions import best_match

_BLANK = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


def _or_null(keyword):
    def check(validator, value, instance, schema):
        if instance is not None or not schema.get("nullable"):
            yield from Draft4Validator.VALIDATORS[keyword](validator, value, instance, schema)

    return check


_Validator = validators.extend(Draft4Validator, {keyword: _or_null(keyword) for keyword in ("type", "enum", "allOf")})


class Description:
    def __init__(self, path):
        self._document = json.loads(path.read_text())
        self._validator = _Validator(self._document)
        self._operations = {
            operation["operationId"]: (method.upper(), re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), operation)
            for template, methods in self._document["paths"].items()
            for method, operation in methods.items()
        }

    def _resolved(self, node):
        while "$ref" in node:
            reference, node = node["$ref"], self._document
            for key in reference.split("/")[1:]:
                node = node[key]
        return node

    def _check(self, value, schema, what):
        error = best_match(self._validator.evolve(schema=schema).iter_errors(value))
        assert not error, f"{what} at {error.json_path}: {error.message[:300]}"

    def route(self, method, path, ids):
        for id in ids:
            wanted, pattern, _ = self._operations[id]
            if wanted == method and (found := re.fullmatch(pattern, path)):
                return id, found.groupdict()
        raise AssertionError(f"no operation for {method} {path}")

    def check_request(self, id, given, body):
        """Stricter than the description: a parameter or a key that it does not name is a mistake too."""
        operation = self._operations[id][2]
        known = {each["name"]: each["schema"] for each in map(self._resolved, operation.get("parameters", ()))}
        for name, text in given.items():
            assert name in known, f"{id} has no parameter {name}"
            self._check(int(text) if known[name].get("type") == "integer" else text, known[name], f"{id}: {name}")
        assert (body is not None) == ("requestBody" in operation), f"{id}: the body"
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self._check(body, schema, f"the request of {id}")
            self._fill(body, schema)

    def reply(self, id, status, data):
        """`data`, completed and checked."""
        responses = self._operations[id][2]["responses"]
        assert str(status) in responses, f"{id} never answers {status}"
        schema = self._resolved(responses[str(status)])["content"]["application/json"]["schema"]
        data = self._fill(data, schema)
        self._check(data, schema, f"the reply of {id}")
        return data

    def _fill(self, value, schema):
        schema = self._resolved(schema)
        if isinstance(value, list):
            return [self._fill(each, schema["items"]) for each in value]
        if not isinstance(value, dict):
            return value
        if "allOf" in schema:
            return self._fill(value, schema["allOf"][0])
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            fitting = (
                each for each in map(self._resolved, choices) if value.keys() <= each.get("properties", {}).keys()
            )
            return self._fill(value, next(fitting))
        fields = schema.get("properties", {})
        assert value.keys() <= fields.keys(), f"{schema.get('title')} has no {value.keys() - fields.keys()}"
        # The description requires a few fields that it does not describe.
        missing = (name for name in schema.get("required", ()) if name not in value)
        blanks = {name: self._blank(fields[name]) if name in fields else None for name in missing}
        return blanks | {name: self._fill(each, fields[name]) for name, each in value.items()}

    def _blank(self, schema):
        schema = self._resolved(schema)
        if schema.get("nullable"):
            return None
        if "enum" in schema:
            return schema["enum"][0]
        return self._fill({}, schema) if schema["type"] == "object" else _BLANK[schema["type"]]
