"""The page keeps serving, and names the cause, when the history is damaged or the disk is full."""

import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.users import UserStore
from tests.support.browser import find_button, follow_link, submit_dialog, tap_buttons
from tests.support.daemon import DaemonProcess, configure_station, write_part_images
from tests.support.page import PASSWORD, ApiClient, make_painted_part, run_line
from tests.support.records import make_record, store_records


def zero_root_page(database_path, name):
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (page_number,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()
        (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    with database_path.open("r+b") as file:
        file.seek((page_number - 1) * page_size)
        file.write(bytes(page_size))


@pytest.mark.parametrize("damaged_name", ["results_search", "result_images"])
def test_damaged_history_shows_verdicts_allows_teaching_and_names_file(tiny_station_directory, open_page, damaged_name):
    store_records(Station.open(tiny_station_directory).database, [make_record(1, "nok")], make_painted_part(31))
    zero_root_page(tiny_station_directory / "station.db", damaged_name)
    with ExitStack() as stack:
        line = stack.enter_context(run_line(tiny_station_directory))
        line.trigger_inspection(make_painted_part(30, "paint"))
        page = open_page(line)
        expect(page.locator(".verdict")).to_contain_text("NOK")
        expect(page.locator(".banner")).to_contain_text("station.db is damaged")
        tap_buttons(page, "This is a fault", "paint")
        submit_dialog(page, "Teach")
        assert line.daemon.inspection_context.recipe.revision == 3

        follow_link(page, "History")
        expect(page.locator("main .empty")).to_contain_text("station.db is damaged")
        for view in ("Review", "Threshold"):
            follow_link(page, view)
            expect(page.locator("main h1")).to_have_text(view)
            expect(page.locator("main .warning")).to_contain_text("station.db is damaged")
        for mode in ("shadow", "live"):
            line.api.call("PUT", "mode", {"mode": mode})
        with pytest.raises(UserError, match="1 result could not be stored"):
            stack.close()


def test_full_disk_allows_sign_in_shows_verdicts_and_names_cause(tiny_station_directory, tmp_path, open_page):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace for a small disk")
    station = configure_station(tiny_station_directory, camera={"loop": True, "fps": 2})
    UserStore(station.database).add_user("operator", "operator", PASSWORD, "test")
    frame_directory, mount_point = write_part_images(tmp_path / "frames", station.directory, ["nok"]), tmp_path / "disk"
    mount_point.mkdir()
    script = (
        'mount -t tmpfs -o size=30m small "$0" && cp -r "$1"/. "$0" && shift && '
        '{ cat /dev/zero > "$0"/filler 2> /dev/null; exec "$@"; }'
    )
    prefix = ["unshare", "-rm", "sh", "-c", script, mount_point, station.directory]
    with DaemonProcess(mount_point, "--camera", frame_directory, "--web", "0", prefix=prefix) as daemon:
        daemon.wait_for_log("page is at")
        client = ApiClient(re.search(r"http://127\.0\.0\.1:\d+/", daemon.log)[0])
        page = open_page(client, role="operator")
        expect(page.locator(".verdict")).to_contain_text("NOK")
        expect(page.locator(".banner")).to_contain_text(re.compile("disk is full|No space left"))
        tap_buttons(page, "This is a fault")
        expect(page.locator(".toast.failed")).to_contain_text(re.compile("disk is full|No space left"))
        follow_link(page, "Gallery")
        expect(find_button(page, "Exemplar of paint")).to_have_count(2)

        operator = client.sign_in("operator")
        operator.call("DELETE", "session")
        assert operator.send("GET", "gallery").status == 401
