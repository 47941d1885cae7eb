"""/openapi.json is valid OpenAPI, and real replies are as it describes them."""

import json
from typing import Any

import pytest
import requests
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from conftest import QUEEN

Json = dict[str, Any]

START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"


@pytest.fixture(scope="module")
def api(url: str) -> Json:
    document: Json = requests.get(f"{url}/openapi.json").json()
    return document


def resolve(api: Json, item: Json) -> Json:
    if "$ref" not in item:
        return item
    kind, name = item["$ref"].split("/")[-2:]
    target: Json = api["components"][kind][name]
    return target


def assert_described(api: Json, operation: Json, reply: requests.Response) -> None:
    response = resolve(api, operation["responses"][str(reply.status_code)])
    media_type = reply.headers["content-type"].split(";")[0]
    schema = response["content"][media_type].get("schema")
    headers = {name: resolve(api, it) for name, it in response.get("headers", {}).items()}
    assert all(name in reply.headers for name, it in headers.items() if it.get("required"))
    assert "Why-Unknown" in headers or "Why-Unknown" not in reply.headers
    if schema and media_type.endswith("json"):
        # Clients must bear with new fields, but here a field that is not described is a fault.
        strict = {"unevaluatedProperties": False}
        components = json.loads(json.dumps(api["components"]))
        for name in ["Move", "Step"]:
            components["schemas"][name] |= strict
        for line in reply.text.splitlines():
            validator = Draft202012Validator(schema | strict | {"components": components})
            validator.validate(json.loads(line))


def test_the_document_is_valid(api: Json) -> None:
    validate(api)


def test_every_example_works(api: Json, url: str) -> None:
    for path, item in api["paths"].items():
        for method, operation in item.items():
            parameters = [resolve(api, it) for it in operation.get("parameters", [])]
            required = {it["name"]: it["example"] for it in parameters if it.get("required")}
            # Each optional parameter in turn, with each value that it is said to take.
            options: list[Json] = [{}] + [
                {it["name"]: value}
                for it in parameters
                if it["in"] == "query"
                for value in it["schema"].get("enum", [])
            ]
            body = f"{QUEEN}\n{START}\nnonsense" if "requestBody" in operation else None
            for option in options:
                address = url + path.format_map(required)
                reply = requests.request(method, address, params=required | option, data=body)
                assert reply.status_code == 200, (path, option)
                assert_described(api, operation, reply)


@pytest.mark.parametrize(
    ("path", "query", "accept", "status"),
    [
        ("/{variant}", {"fen": QUEEN, "moves": "false"}, "*/*", 200),
        ("/{variant}", {"fen": START}, "*/*", 200),
        ("/{variant}", {"fen": QUEEN}, "application/cbor", 200),
        ("/{variant}", {"fen": QUEEN}, "text/html", 406),
        ("/{variant}", {}, "*/*", 400),
        ("/{variant}/mainline", {"fen": "8/8/8/8/8/4k3/8/5K2"}, "*/*", 200),
        ("/{variant}/mainline", {"fen": START}, "*/*", 404),
    ],
)
def test_other_replies(
    api: Json, url: str, path: str, query: dict[str, str], accept: str, status: int
) -> None:
    reply = requests.get(url + path.format(variant="standard"), query, headers={"accept": accept})
    assert reply.status_code == status
    assert_described(api, api["paths"][path]["get"], reply)
