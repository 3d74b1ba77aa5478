"""The HTTP API, with one module per resource. /openapi.json describes it."""
