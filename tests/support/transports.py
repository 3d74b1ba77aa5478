"""Runs a transport without a daemon."""

from siamese_edge.edge.config.station import StationSettings
from siamese_edge.edge.core.status import Status
from siamese_edge.edge.runtime.transport import TransportContext


def make_transport_context(station_directory, name, boot_id=7, submit_trigger=lambda _: False, **sections):
    return TransportContext(
        StationSettings.model_validate({"name": name, **sections}),
        station_directory,
        Status(name, boot_id),
        submit_trigger=submit_trigger,
        submit_command=lambda *_: None,
        get_stall_limit_s=lambda: 30.0,
        is_real_time=lambda: True,
    )
