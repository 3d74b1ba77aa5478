"""The operator's page: a FastAPI application over the running station, and its static files."""
