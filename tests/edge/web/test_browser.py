"""The page in Chromium with touch input, against the real daemon and Mosquitto."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from siamese_edge.deploy.demo.parts import SIZE, make_part
from siamese_edge.deploy.stations import init_station
from tests.support.broker import wait_until
from tests.support.browser import drag_on_image, find_button, follow_link, submit_dialog, tap_buttons
from tests.support.page import encode_png, make_painted_part, run_line

MARKUP = '<img src=x onerror="throw 1"> =1+1 傷/#'


def make_upload(name, image):
    return {"name": name, "mimeType": "image/png", "buffer": encode_png(image)}


def make_stained_part(strength, seed):
    """Return the good part `seed` with one fixed stain, scaled by `strength`."""
    stain = make_part(40, "stain").image.astype(float) - make_part(40).image
    return np.clip(make_part(seed).image + strength * stain, 0, 255).round().astype(np.uint8)


def test_setup_of_empty_station_ends_with_acceptance_record(tmp_path, bundle, open_page):
    with run_line(init_station(tmp_path / "station", bundle.directory, profile="fast").directory) as line:
        line.present_image(make_part(0).image)
        page = open_page(line)
        expect(page.locator(".verdict")).to_contain_text("NOT READY")
        follow_link(page, "Start the set-up")
        expect(page.get_by_text("480 × 360 pixels")).to_be_visible()

        follow_link(page, "Next")
        drag_on_image(page, (70, 10), (410, 350))
        tap_buttons(page, "Ignore")
        drag_on_image(page, (225, 165), (255, 195))
        tap_buttons(page, "Save the regions…")
        submit_dialog(page, "Apply")
        settings = line.station.load_recipe().settings
        assert np.allclose([*settings.regions, *settings.ignore], [(70, 10, 340, 340), (225, 165, 30, 30)], atol=2)

        for seed in range(3):
            line.present_image(make_part(seed).image)
            tap_buttons(page, "Capture")
            expect(page.locator(".tiny .tile")).to_have_count(seed + 1)
        page.locator("input[type=file]").set_input_files(
            [make_upload(f"{n}.png", make_part(n).image) for n in range(3, 12)]
        )
        tap_buttons(page, "Teach 12 parts…")
        submit_dialog(page, "Teach")
        expect(page.get_by_text("12 good parts taught")).to_be_visible()

        follow_link(page, "Next")
        expect(page.get_by_text("0 faulty parts taught")).to_be_visible()
        scratched = make_part(20, "scratch")
        line.present_image(scratched.image)
        tap_buttons(page, "Capture", "New fault")
        page.get_by_label("Name of the fault").fill("scratch")
        tap_buttons(page, "Continue")
        submit_dialog(page, "Teach")
        (x, y, w, h), suggested_box = scratched.box, line.station.load_recipe().exemplars[-1].box
        assert (
            suggested_box.x < x + w
            and x < suggested_box.x + suggested_box.w
            and suggested_box.y < y + h
            and y < suggested_box.y + suggested_box.h
        )

        follow_link(page, "Next")
        tap_buttons(page, "Start shadow mode")
        submit_dialog(page, "Start")
        wait_until(lambda: line.daemon.status.mode == "shadow")
        error_counts = {"good": 0, "scratch": 0}
        for seed, label in enumerate(["good", "good", "scratch", "good"]):
            result = line.inspect_part(seed, label)
            assert result["code"] in (11, 12)
            error_counts[label] += result["verdict"] != ("ok" if label == "good" else "nok")
            expect(page.locator(".caption")).to_have_text(f"Result {result['id']}")
            tap_buttons(page, "It is good" if label == "good" else "It is faulty")
            expect(page.get_by_text("Send parts past the camera")).to_be_visible()
        expect(page.locator(".rates")).to_contain_text(f"{error_counts['good']} of 3 good parts")

        follow_link(page, "Next")
        tap_buttons(page, "Go live…")
        submit_dialog(page, "Go live")
        upper_bound = {0: "63.2%", 1: "86.5%", 2: "98.3%", 3: "100.0%"}[error_counts["good"]]  # Clopper-Pearson, of 3
        expect(page.get_by_role("row", name="False rejects")).to_contain_text(f"to {upper_bound}")
        assert line.inspect_part(9, "scratch")["mode"] == "live"
        page.emulate_media(media="print")
        expect(page.locator("nav")).to_be_hidden()
        expect(page.locator(".acceptance-record")).to_contain_text("12 good, 1 scratch")


def test_escape_taught_from_history_rejects_next_such_part(line, open_page):
    inspect = line.daemon.inspection_context.inspector.inspect
    strength = next(
        strength
        for strength in 0.9 ** np.arange(60)
        if all(inspect(make_stained_part(strength, seed)).verdict == "ok" for seed in (9001, 9002))
    )
    missed = line.inspect_image(make_stained_part(strength, 9001))
    assert missed["verdict"] == "ok"

    page = open_page(line, "history")
    tap_buttons(page, "OK")
    page.locator(f"[data-result='{missed['id']}']").tap()
    tap_buttons(page, "This is a fault", "New fault")
    page.get_by_label("Name of the fault").fill(MARKUP)
    tap_buttons(page, "Continue")
    x, y, w, h = make_part(40, "stain").box
    drag_on_image(page, (5, 5), (40, 40))  # a box away from the stain, then moved and resized onto the stain
    drag_on_image(page, (22, 22), (x + 17, y + 17))
    drag_on_image(page, (x + 35, y + 35), (x + w, y + h))
    expect(page.locator(".change-preview")).to_contain_text("would change 1 of the last 1 verdict")
    submit_dialog(page, "Teach")

    assert np.allclose(line.station.load_recipe().exemplars[-1].box, (x, y, w, h), atol=3)
    result = line.inspect_image(make_stained_part(strength, 9002))
    assert (result["verdict"], result["fault"]) == ("nok", MARKUP)
    follow_link(page, "Live")
    expect(page.locator(".verdict p")).to_have_text(MARKUP)
    for view in ("Gallery", "Recipes"):
        follow_link(page, view)
        expect(page.locator(".stack")).to_contain_text(MARKUP)


def test_operator_teaches_known_fault_in_three_taps_and_undoes_it(tiny_line, open_page):
    tiny_line.add_user("operator")
    before = tiny_line.station.load_recipe().exemplars
    tiny_line.inspect_image(make_painted_part(30, "paint"))
    page = open_page(tiny_line, role="operator", size=(800, 1280))
    tap_buttons(page, "This is a fault", "paint", "Teach")
    expect(page.get_by_text("Done: added 1 paint")).to_be_visible()
    assert len(tiny_line.daemon.inspection_context.recipe.exemplars) == len(before) + 1
    tap_buttons(page, "Undo")
    expect(page.get_by_text("Undone")).to_be_visible()
    assert tiny_line.daemon.inspection_context.recipe.exemplars == before


def test_viewer_is_read_only_and_engineer_accepts_operator_proposal(tiny_line, open_page):
    for role in ("viewer", "operator", "engineer"):
        tiny_line.add_user(role)
    before = tiny_line.station.load_recipe()
    tiny_line.inspect_image(make_painted_part(30))

    viewer = open_page(tiny_line, role="viewer")
    expect(viewer.locator(".live img").first).to_be_visible()
    expect(find_button(viewer, "This is a fault")).to_have_count(0)
    viewer.get_by_role("button", name="sign out").tap()
    expect(find_button(viewer, "Sign in")).to_be_visible()

    operator = open_page(tiny_line, role="operator")
    tap_buttons(operator, "This was good")
    submit_dialog(operator, "Propose")
    follow_link(operator, "Review")
    expect(find_button(operator, "Withdraw")).to_be_visible()
    expect(find_button(operator, "Accept…")).to_have_count(0)
    assert tiny_line.station.load_recipe() == before

    engineer = open_page(tiny_line, "review", role="engineer")
    tap_buttons(engineer, "Accept…")
    submit_dialog(engineer, "Apply")
    assert [
        exemplar.label for exemplar in tiny_line.daemon.inspection_context.recipe.exemplars[len(before.exemplars) :]
    ] == ["good"]
    assert tiny_line.station.list_audit_entries()[0].detail == "accepted the proposal of operator: added 1 good"


def test_closed_or_stalled_connection_shows_no_stale_verdict(tiny_line, open_page):
    tiny_line.inspect_image(make_painted_part(30, "paint"))
    page = open_page(tiny_line)
    verdict, stalled_requests = page.locator(".verdict"), []

    def stall_requests():
        page.route("**/api/live", lambda request: stalled_requests.append(request))

    def resume_requests():
        page.unroute("**/api/live")

    for disconnect, reconnect in ((tiny_line.stop_page, tiny_line.start_page), (stall_requests, resume_requests)):
        expect(verdict).to_contain_text("NOK")
        disconnect()
        expect(verdict).to_have_text("OFFLINENo connection to the station")
        expect(page.locator(".live img, .gauge")).to_have_count(0)
        expect(find_button(page, "This was good")).to_be_disabled()
        reconnect()
    expect(verdict).to_contain_text("NOK")

    tiny_line.broker.kill()
    expect(page.locator(".indicator.down")).to_have_text("Broker")
    expect(verdict).to_contain_text("NOT READY")


def test_engineer_changes_threshold_edits_gallery_and_rolls_back(line, open_page):
    original = line.station.load_recipe()
    rejected = line.inspect_part(1, "dent")
    page = open_page(line, "threshold")
    slider = page.get_by_role("slider")
    slider.tap(position={"x": slider.bounding_box()["width"] - 2, "y": 100})
    tap_buttons(page, "Set this threshold…")
    expect(page.locator(".verdict-change")).to_have_text("NOKOK")
    page.get_by_role("checkbox").tap()
    submit_dialog(page, "Apply")
    assert line.daemon.inspection_context.recipe.settings.threshold > rejected["score"]

    follow_link(page, "Gallery")
    find_button(page.locator(".card", has_text="dent"), "Rename").tap()
    page.get_by_label("New name").fill("pit")
    tap_buttons(page, "Continue")
    submit_dialog(page, "Apply")
    tap_buttons(page, "Exemplar of pit", "Remove")
    submit_dialog(page, "Apply")
    labels = [[exemplar.label for exemplar in recipe.exemplars] for recipe in (original, line.station.load_recipe())]
    assert labels[1].count("pit") == labels[0].count("dent") - 1

    follow_link(page, "Recipes")
    find_button(page.locator(".entry", has_text=f"revision {original.revision}"), "Roll back to this").tap()
    submit_dialog(page, "Apply")
    assert (line.daemon.inspection_context.recipe.exemplars, line.daemon.inspection_context.recipe.settings) == (
        original.exemplars,
        original.settings,
    )

    with page.expect_download() as download:
        tap_buttons(page, "Export")
    page.locator("input[type=file]").set_input_files(download.value.path())
    page.get_by_label("Its name on this station").fill("second")
    tap_buttons(page, "Continue", "Switch")
    submit_dialog(page, "Switch")
    expect(page.locator(".station")).to_contain_text("second")
    assert (line.inspect_part(1, "dent")["recipe"], line.daemon.inspection_context.recipe.exemplars) == (
        "second",
        original.exemplars,
    )


@pytest.mark.parametrize("size", [(1280, 800), (800, 1280)])
def test_every_view_fits_viewport_with_large_touch_targets(tiny_line, open_page, size):
    for seed, label in enumerate(["good", "paint"]):
        tiny_line.inspect_image(make_painted_part(30 + seed, label))
    page = open_page(tiny_line, size=size)
    find_small_targets = (
        "all => all.filter(e => e.offsetParent && Math.min(e.offsetWidth, e.offsetHeight) < 56).map(e => e.outerHTML)"
    )
    steps = [f"setup/{step}" for step in ("aim", "regions", "good", "faults", "shadow", "live")]
    for view in ["history", "review", "gallery", "threshold", "recipes", *steps, "live"]:
        previous_view = page.locator("main > *").element_handle()
        page.goto(f"{tiny_line.url}#{view}")
        previous_view.wait_for_element_state("hidden")
        expect(page.locator("main h1, .verdict .headline").first).to_be_visible()
        assert page.locator("button, a, input, select").evaluate_all(find_small_targets) == [], view
        assert page.locator("main").evaluate("main => main.scrollWidth <= main.clientWidth"), view
    assert page.locator("main").evaluate("main => main.scrollHeight <= main.clientHeight")


def test_cross_origin_page_cannot_read_or_write(tiny_line, browser, tmp_path):
    result, change_counter = tiny_line.inspect_image(make_painted_part(30)), tiny_line.station.get_change_counter()
    (tmp_path / "site").mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as other_server:
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{other_server.server_port}/")
        outcomes = page.evaluate(
            """async ([api, id]) => {
              await fetch(`${api}/counters/reset`, { method: "POST", mode: "no-cors" }).catch(() => {});
              const image = Object.assign(new Image(), { src: `${api}/results/${id}/picture` });
              const outcomes = await Promise.allSettled([fetch(`${api}/gallery`), image.decode()]);
              return outcomes.map((outcome) => outcome.status);
            }""",
            [f"{tiny_line.url}api", result["id"]],
        )
        page.close()
        other_server.shutdown()
    assert outcomes == ["rejected", "rejected"]
    assert (tiny_line.daemon.counters.total, tiny_line.station.get_change_counter()) == (1, change_counter)
    assert (
        cv2.imdecode(np.frombuffer(tiny_line.api.get(f"results/{result['id']}/picture"), np.uint8), 0).shape
        == SIZE[::-1]
    )
