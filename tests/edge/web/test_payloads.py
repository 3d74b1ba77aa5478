"""The exact keys of every request and response body of the HTTP API."""

from tests.support.page import PASSWORD, make_painted_part

PROFILE_CHOICE_KEYS = {"profile", "reason", "is_provisional", "accurate_latency_ms"}
SETTINGS_KEYS = {
    *("regions", "ignore", "locate", "reference", "smallest_defect_px", "mirror"),
    *("escape_cost", "threshold", "exposure_us", "gain", "focus"),
    *("false_reject_budget", "profile", "profile_choice"),
    *(f"profile_choice.{key}" for key in PROFILE_CHOICE_KEYS),
}
RESULT_KEYS = {
    *("id", "time", "verdict", "score", "threshold", "nearness", "fault", "match", "reason", "reason_code"),
    *("trigger", "recipe", "revision", "mode", "latency_ms", "has_picture"),
}
MATCH_KEYS = {"match.fault", "match.distance", "match.exemplar"}
RATE_KEYS = {"count", "of", "low", "high"}
SNAPSHOT_KEYS = {"id", "size", "box", "name", "result"}
OUTCOME_KEYS = {"summary", "proposed", "revision"}
AFFECTED_IMAGE_KEYS = {"id", "name", "label", "effect"}


def nest_keys(parent, keys):
    return {parent} | {f"{parent}.{key}" for key in keys}


SHADOW_RUN_KEYS = {
    *("recipe", "revision", "mode", "marked_by", "unmarked"),
    *nest_keys("false_rejects", RATE_KEYS),
    *nest_keys("escapes", RATE_KEYS),
}
RESPONSE_KEYS = {
    "GET session": {"station", "sign_in", *nest_keys("user", {"name", "role"})},
    "POST session": {"token"},
    "GET live": {
        *("problem", "alerts", "mode", "recipe", "revision", "exemplars", "proposals", "picture", "trend"),
        *nest_keys("camera", {"state", "detail"}),
        *nest_keys("broker", {"state", "detail"}),
        *nest_keys("counters", {"lot", "since", "total", "ok", "nok", "error", "faults", "faults.paint"}),
        *nest_keys("part", RESULT_KEYS | MATCH_KEYS),
    },
    "GET results": {"next", *nest_keys("parts", RESULT_KEYS | MATCH_KEYS)},
    "GET results/{id}/similar": RESULT_KEYS | MATCH_KEYS,
    "GET scores": set(),
    "GET review": {*nest_keys("unknown", RESULT_KEYS), *nest_keys("near", RESULT_KEYS | MATCH_KEYS)},
    "GET camera": {"picture", "size", "sharpness", "brightness", "saturated"},
    "POST camera/shot": SNAPSHOT_KEYS,
    "POST results/{id}/shot": SNAPSHOT_KEYS,
    "POST shots": SNAPSHOT_KEYS,
    "GET labels": {"recipe", "faults"},
    "GET gallery": {
        *("recipe", "faults", "threshold", "warnings"),
        *nest_keys("settings", SETTINGS_KEYS),
        *nest_keys("exemplars", {"id", "label", "size", "box", "score", "inseparable", "outlier", "part_index"}),
        *nest_keys("reference", {"id", "label", "size", "box", "group"}),
    },
    "POST changes/preview": {
        *("summary", "revision", "replayed", "inseparable", "needs_engineer", "warnings"),
        *nest_keys("profile_choice", PROFILE_CHOICE_KEYS),
        *nest_keys("flips", {"id", "before", "after"}),
        *nest_keys("affected", AFFECTED_IMAGE_KEYS),
    },
    "POST changes": OUTCOME_KEYS,
    "POST changes/undo": OUTCOME_KEYS,
    "POST proposals/{id}/accept": OUTCOME_KEYS,
    "GET proposals": {
        *("id", "who", "time", "recipe", "summary"),
        *nest_keys("change", {"kind", *nest_keys("settings", {"threshold"})}),
    },
    "GET recipes": {"number", "name", "revision", "active", "good", "faulty"},
    "GET audit": {"id", "time", "who", "action", "detail", "recipe", "revision"},
    "GET trial": SHADOW_RUN_KEYS,
    "GET record": {
        *("station", "time", "who", "threshold", "reference", "encoder", "backend", "superseded"),
        *nest_keys("trial", SHADOW_RUN_KEYS),
        *nest_keys("settings", SETTINGS_KEYS),
        *nest_keys("exemplars", {"good", "paint"}),
    },
}
CHANGE_KEYS = {
    *("kind", "label", "exemplar", "box", "fault", "to", "revision"),
    *nest_keys("shots", {"id", "box", "name", "result"}),
    *nest_keys("settings", SETTINGS_KEYS),
}
REQUEST_KEYS = {
    "POST session": {"name", "password"},
    "POST review/skip": {"results"},
    "POST changes/preview": {"recipe", "revision", "confirmed", *nest_keys("change", CHANGE_KEYS)},
    "POST changes": {"recipe", "revision", "confirmed", *nest_keys("change", CHANGE_KEYS)},
    "POST changes/undo": {"recipe", "revision"},
    "POST proposals/{id}/accept": {"revision", "confirmed"},
    "POST recipes": {"name"},
    "POST recipes/{number}/copy": {"name"},
    "PUT trial/{id}": {"faulty"},
    "PUT mode": {"mode"},
}
QUERY_PARAMETERS = {
    "GET results": {"verdict", "fault", "recipe", "trigger", "since", "until", "pictured", "before"},
    "GET results/{id}/picture": {"width", "heat"},
    "GET shots/{id}/picture": {"width"},
    "GET exemplars/{id}/picture": {"width", "boxed", "close_up"},
    "POST shots": {"name"},
    "POST recipes/import": {"name"},
    "GET audit": {"limit"},
}


def collect_keys(value):
    """Return the dotted paths of all keys in a JSON value. Lists add no path segment."""
    if isinstance(value, dict):
        return set().union(*(nest_keys(key, collect_keys(item)) for key, item in value.items()))
    return set().union(*map(collect_keys, value)) if isinstance(value, list) else set()


def collect_schema_keys(schema, components):
    """Return the dotted paths of all properties of a JSON schema."""
    if "$ref" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]]
    subschemas = [*schema.get("anyOf", []), *schema.get("oneOf", []), *filter(None, [schema.get("items")])]
    return set().union(
        *(collect_schema_keys(subschema, components) for subschema in subschemas),
        *(nest_keys(key, collect_schema_keys(item, components)) for key, item in schema.get("properties", {}).items()),
    )


def list_operations(description):
    return {
        f"{method.upper()} {path.removeprefix('/api/')}": operation
        for path, operations in description["paths"].items()
        for method, operation in operations.items()
    }


def get_json_schema(body):
    return body.get("content", {}).get("application/json", {}).get("schema", {})


def test_request_bodies_and_query_parameters_have_exact_keys(tiny_line):
    description = tiny_line.api.get("/openapi.json")
    operations, components = list_operations(description), description["components"]["schemas"]
    request_keys = {
        route: collect_schema_keys(get_json_schema(operation.get("requestBody", {})), components)
        for route, operation in operations.items()
    }
    query_parameters = {
        route: {parameter["name"] for parameter in operation.get("parameters", []) if parameter["in"] == "query"}
        for route, operation in operations.items()
    }
    assert {route: keys for route, keys in request_keys.items() if keys} == REQUEST_KEYS
    assert {route: names for route, names in query_parameters.items() if names} == QUERY_PARAMETERS


def test_response_bodies_have_exact_keys(tiny_line):
    line, actual_keys = tiny_line, {}
    operator, engineer = line.add_user("operator"), line.add_user("engineer")

    def send_request(route, body=None, *, id=None, query="", client=engineer):
        method, path = route.split()
        payload = client.call(method, path.format(id=id) + query, body)
        actual_keys[route] = actual_keys.get(route, set()) | collect_keys(payload)
        return payload

    engineer.call("PUT", "mode", {"mode": "shadow"})
    line.inspect_image(make_painted_part(32))
    reject = line.inspect_image(make_painted_part(30, "paint"))
    engineer.wait_for_live_result(reject["id"])
    engineer.call("PUT", "mode", {"mode": "live"})
    for path in [
        "session",
        "live",
        "results",
        "scores",
        "camera",
        "labels",
        "gallery",
        "recipes",
        "audit",
        "trial",
        "record",
    ]:
        send_request(f"GET {path}")
    send_request("GET audit")
    send_request("POST session", {"name": "operator", "password": PASSWORD})
    send_request("GET results/{id}/similar", id=reject["id"])
    send_request("POST camera/shot")
    send_request("POST results/{id}/shot", id=reject["id"])
    send_request("POST shots", engineer.get(f"results/{reject['id']}/picture"), query="?name=part.jpg")

    raised = {"recipe": 1, "change": {"kind": "settings", "settings": {"threshold": 1e6}}}
    preview = send_request("POST changes/preview", raised)
    send_request("POST changes", raised, client=operator)
    (proposal,) = send_request("GET proposals")
    refusal = engineer.send("POST", "changes", raised)
    assert collect_keys(refusal.body) == {"detail", *nest_keys("affected", AFFECTED_IMAGE_KEYS)}
    confirmation = {"revision": preview["revision"], "confirmed": [image["id"] for image in preview["affected"]]}
    accepted = send_request("POST proposals/{id}/accept", confirmation, id=proposal["id"])
    send_request("POST changes/undo", {"recipe": 1, "revision": accepted["revision"]})

    # The first change puts the reject near the threshold. The second removes the faults, so that it is unknown.
    borderline = {"kind": "settings", "settings": {"threshold": 0.9 * reject["score"]}}
    for change in (borderline, {"kind": "rollback", "revision": 1}):
        send_request("POST changes", {"recipe": 1, "change": change, "confirmed": confirmation["confirmed"]})
        line.inspect_image(make_painted_part(30, "paint"))
    send_request("GET review")

    for route, expected_keys in RESPONSE_KEYS.items():
        assert actual_keys[route] == expected_keys, route
    operations = list_operations(engineer.get("/openapi.json"))
    assert {route for route, item in operations.items() if get_json_schema(item["responses"]["200"])} == {
        *RESPONSE_KEYS
    }


def test_error_responses_have_only_a_detail(tiny_line):
    responses = [
        tiny_line.api.send("GET", "results/1/picture"),
        tiny_line.api.send("GET", "results?verdict=maybe"),
        tiny_line.api.send("GET", "results", headers={"Origin": "http://other.example"}),
        tiny_line.api.send("POST", "changes", headers={"Content-Length": str(2**21)}),
    ]
    assert [response.status for response in responses] == [400, 422, 403, 413]
    assert all(list(response.body) == ["detail"] and isinstance(response.body["detail"], str) for response in responses)
