"""A line on which faulty and good parts alternate, so that a verdict from the wrong frame is a wrong verdict."""

import itertools
import shutil

from tests.support.broker import wait_until
from tests.support.daemon import STATION_NAME, build_station_topic, wait_for_ready, write_part_images

FIRST_RECOVERY_TRIGGER_ID = 1001


def get_expected_verdict(trigger_id):
    """Odd trigger ids belong to faulty parts, and even ones to good parts."""
    return "nok" if trigger_id % 2 else "ok"


class Conveyor:
    """The camera is one image file, which the station reads anew for each trigger and each part overwrites."""

    def __init__(self, directory, station_directory, scada):
        write_part_images(directory, station_directory, ["ok", "nok"])
        self._part_paths = sorted(directory.iterdir())
        self._camera_path = directory / "camera.png"
        self._scada, self._recovery_ids = scada, itertools.count(FIRST_RECOVERY_TRIGGER_ID)
        self.camera_settings = {"source": str(self._camera_path), "loop": True}
        self.show_part(0)

    def show_part(self, trigger_id):
        temporary_path = self._camera_path.with_suffix(".tmp")
        shutil.copy(self._part_paths[trigger_id % 2], temporary_path)
        temporary_path.replace(self._camera_path)

    def send_trigger(self, trigger_id, qos=0):
        self.show_part(trigger_id)
        self._scada.client.publish(build_station_topic("trigger"), str(trigger_id), qos=qos)

    def inspect_part(self, trigger_id):
        self.show_part(trigger_id)
        return self._scada.trigger_and_wait(STATION_NAME, trigger_id)

    def wait_until_recovered(self):
        """Send parts until two in a row, one faulty and one good, get their verdicts."""

        def inspect_pair():
            return [self.inspect_part(next(self._recovery_ids))["verdict"] for _ in range(2)] == ["nok", "ok"]

        wait_for_ready(self._scada)
        wait_until(inspect_pair, "two verdicts")
