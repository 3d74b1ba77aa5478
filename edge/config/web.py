"""The `web` section of station.yaml."""

from pathlib import Path

from pydantic import Field, model_validator

from ..core.strict_model import StrictModel


class WebSettings(StrictModel):
    listen: str | int | None = Field(
        default=None,
        description="Serve the operator's page at [HOST:]PORT. A port alone is loopback; any other needs sign-in.",
    )
    certificate: Path | None = Field(default=None, description="A PEM certificate: serve the page over TLS.")
    key: Path | None = Field(default=None, description="The certificate's private key, unless the same file holds it.")
    session_hours: float = Field(default=12, gt=0, le=8760, description="How long a sign-in lasts.")
    upload_limit_mb: int = Field(default=200, ge=1, description="The largest upload: images or a recipe file.")

    @model_validator(mode="after")
    def _require_certificate_for_key(self) -> "WebSettings":
        if self.key and not self.certificate:
            raise ValueError("key is set without certificate. Set both to serve TLS")
        return self
