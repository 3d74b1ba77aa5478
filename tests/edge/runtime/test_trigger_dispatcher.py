"""A stall longer than the frame tolerance and shorter than `mqtt.stall_ms`, in front of a live camera."""

import itertools
import signal
import threading
from contextlib import ExitStack

import pytest

from siamese_edge.edge.utils.images import read_image
from tests.support.broker import find_free_port, suspend_process, wait_until
from tests.support.cameras import MjpegCamera
from tests.support.daemon import STATION_NAME, DaemonProcess, configure_station, wait_for_ready, write_part_images
from tests.support.modbus import connect_plc

STALL_S = 0.3


@pytest.mark.parametrize(("mode", "stalled_program"), [("mqtt", "daemon"), ("modbus", "daemon"), ("mqtt", "broker")])
def test_short_stall_returns_error_and_not_next_parts_verdict(
    taught_station, broker, scada, tmp_path, mode, stalled_program
):
    parts = write_part_images(tmp_path / "parts", taught_station, ["ok", "nok"])
    good_image, faulty_image = map(read_image, sorted(parts.iterdir()))
    trigger_ids = itertools.count(1)
    with ExitStack() as stack:
        camera = stack.enter_context(MjpegCamera(good_image))
        station = configure_station(
            taught_station,
            camera={"source": camera.url},
            trigger={"mode": mode, "frame_tolerance_ms": 250},
            mqtt={"broker": broker.url, "stall_ms": 30_000},
            modbus={"host": "127.0.0.1", "port": find_free_port()},
        )
        daemon = stack.enter_context(DaemonProcess(station.directory))
        wait_for_ready(scada)
        plc = stack.enter_context(connect_plc(station)) if mode == "modbus" else None
        stalled_process = (daemon if stalled_program == "daemon" else broker).process

        def inspect_part():
            trigger_id = next(trigger_ids)
            if plc:
                plc.trigger_and_wait(trigger_id)
                return scada.wait_for_payload("result", lambda result: result["trigger"] == trigger_id)
            return scada.trigger_and_wait(STATION_NAME, trigger_id)

        def show_good_part_and_resume():
            camera.scene = good_image
            stalled_process.send_signal(signal.SIGCONT)

        wait_until(lambda: inspect_part()["code"] == 1, "a good part to pass")
        camera.scene = faulty_image
        suspend_process(stalled_process)
        threading.Timer(STALL_S, show_good_part_and_resume).start()
        result = inspect_part()
        assert result["code"] == 3 and result["reason_code"] in ("process_stalled", "broker_stalled")
        wait_until(lambda: inspect_part()["code"] == 1, "a good part to pass")
