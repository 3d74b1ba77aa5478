"""Proposals, the confirmation of affected images, and refused changes: over HTTP and in the browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from tests.support.browser import drag_on_image, find_button, follow_link, submit_dialog, tap_buttons
from tests.support.page import encode_png, make_painted_part


def make_request(change, **fields):
    return {"recipe": 1, "change": change, **fields}


def make_settings_request(**settings):
    return make_request({"kind": "settings", "settings": settings})


def get_fault_ids(station):
    return [exemplar.id for exemplar in station.load_recipe().exemplars if not exemplar.is_good]


def get_threshold(line):
    return line.daemon.inspection_context.recipe.settings.threshold


def test_operator_change_that_can_pass_more_parts_becomes_proposal(tiny_line):
    line = tiny_line
    operator, engineer = line.add_user("operator"), line.add_user("engineer")
    original, threshold = line.station.load_recipe(), operator.get("gallery")["threshold"]
    fault_id = get_fault_ids(line.station)[0]
    snapshot = operator.post("shots?name=part.png", encode_png(make_painted_part(30)))
    changes = [
        {"kind": "teach", "label": " Good ", "shots": [snapshot]},
        {"kind": "relabel", "exemplar": fault_id, "label": "good"},
        {"kind": "remove", "exemplar": fault_id},
        {"kind": "settings", "settings": {"ignore": [[0, 0, 99, 99]]}},
        {"kind": "rollback", "revision": 0},
        {"kind": "settings", "settings": {"threshold": threshold + 1}},
    ]
    assert all(operator.post("changes", make_request(change, confirmed=[fault_id]))["proposed"] for change in changes)
    assert line.station.load_recipe() == original

    lowered = operator.post("changes", make_settings_request(threshold=threshold - 0.01))
    assert not lowered["proposed"]
    *other_proposals, proposal = engineer.get("proposals")
    accept_path = f"proposals/{proposal['id']}/accept"
    assert engineer.send("POST", accept_path, {"revision": original.revision}).status == 400
    accepted = engineer.post(accept_path, {"revision": lowered["revision"]})
    assert get_threshold(line) == threshold + 1
    assert operator.send("POST", "changes/undo", {"recipe": 1, "revision": accepted["revision"]}).status == 403
    engineer.call("DELETE", f"proposals/{other_proposals[0]['id']}")
    assert operator.get("proposals") == other_proposals[1:]


def test_engineer_must_confirm_every_affected_image(tiny_line):
    api, fault_ids = tiny_line.api, get_fault_ids(tiny_line.station)
    request = make_settings_request(threshold=1e6)
    expected = [
        {"id": fault_id, "name": name, "label": "paint", "effect": "would_pass"}
        for fault_id, name in zip(fault_ids, ["paint-20", "paint-21"])
    ]
    assert api.post("changes/preview", request)["affected"] == expected
    for confirmed_ids in ([], fault_ids[:1], [fault_ids[0], "another id"]):
        response = api.send("POST", "changes", request | {"confirmed": confirmed_ids})
        assert (response.status, response.body["affected"], get_threshold(tiny_line)) == (409, expected, None)
    api.post("changes", request | {"confirmed": fault_ids})
    assert get_threshold(tiny_line) == 1e6


def test_undo_needs_confirmation_only_for_faults_taught_earlier(tiny_line):
    line, fault_ids = tiny_line, get_fault_ids(tiny_line.station)
    operator, engineer = line.add_user("operator"), line.add_user("engineer")
    original = line.station.load_recipe()
    relabeled = operator.post(
        "changes", make_request({"kind": "relabel", "exemplar": original.exemplars[5].id, "label": "ink"})
    )
    assert not operator.post("changes/undo", {"recipe": 1, "revision": relabeled["revision"]})["proposed"]
    assert line.station.load_recipe().exemplars == original.exemplars

    engineer.post("changes", make_settings_request(threshold=1e6) | {"confirmed": fault_ids})
    lowered = operator.post("changes", make_settings_request(threshold=10))
    assert operator.post("changes/undo", {"recipe": 1, "revision": lowered["revision"]})["proposed"]
    assert get_threshold(line) == 10


def test_previewed_draft_is_not_reused_for_another_change(tiny_line):
    api = tiny_line.api
    api.post("changes", make_settings_request(threshold=10, escape_cost=2))
    api.post("changes/preview", make_settings_request(threshold=None))
    assert api.post("changes", make_settings_request(escape_cost=1))["summary"] == "set escape_cost to 1.0"


@pytest.mark.parametrize("role", ["operator", "engineer"])
def test_invalid_change_is_neither_applied_nor_proposed(tiny_line, role):
    draft = Draft(tiny_line.station, "test")
    draft.add_images([LabeledImage(make_painted_part(30, "paint"), "paint", name="check.png")], as_check_parts=True)
    draft.commit()
    client, original = tiny_line.add_user(role), tiny_line.station.load_recipe()
    for threshold, expected_text in ((1e6, "check.png"), (-100, "6 of 6")):
        request = make_settings_request(threshold=threshold) | {"confirmed": get_fault_ids(tiny_line.station)}
        for path in ("changes/preview", "changes"):
            response = client.send("POST", path, request)
            assert response.status == 400 and expected_text in response.body["detail"]
    assert (tiny_line.station.load_recipe(), client.get("proposals")) == (original, [])


def test_page_lists_affected_images_to_operator_and_requires_engineer_confirmation(tiny_line, open_page):
    line, original = tiny_line, tiny_line.station.load_recipe()
    fault_id = get_fault_ids(line.station)[1]
    line.add_user("operator"), line.add_user("engineer")

    operator = open_page(line, "gallery", role="operator")
    tap_buttons(operator, "Exemplar of paint", "good")
    expect(operator.locator(f"[data-image='{fault_id}']")).to_have_text("paint: relabelled as goodpaint-21")
    expect(operator.get_by_role("checkbox")).to_have_count(0)
    submit_dialog(operator, "Propose")
    assert line.station.load_recipe() == original

    engineer = open_page(line, "review", role="engineer")
    tap_buttons(engineer, "Accept…")
    item, checkbox = engineer.locator(f"[data-image='{fault_id}']"), engineer.get_by_role("checkbox")
    expect(item).to_have_text("paint: relabelled as goodpaint-21")
    expect(item.locator("img")).to_have_js_property("naturalWidth", 240)
    expect(find_button(engineer, "Apply")).to_be_disabled()
    checkbox.tap()
    expect(find_button(engineer, "Apply")).to_be_enabled()
    checkbox.tap()
    expect(find_button(engineer, "Apply")).to_be_disabled()
    checkbox.tap()
    submit_dialog(engineer, "Apply")
    assert fault_id not in get_fault_ids(line.station)
    assert "confirmed" in line.station.list_audit_entries()[1].detail


def test_page_asks_engineer_to_confirm_undo_that_passes_earlier_faults(tiny_line, open_page):
    tiny_line.api.post(
        "changes", make_settings_request(threshold=1e6) | {"confirmed": get_fault_ids(tiny_line.station)}
    )
    page = open_page(tiny_line, "threshold")
    tap_buttons(page, "Let the station choose…")
    submit_dialog(page, "Apply")
    tap_buttons(page, "Undo")
    expect(page.locator(".affected li")).to_have_text(["paint: would passpaint-20", "paint: would passpaint-21"])
    assert get_threshold(tiny_line) is None
    page.get_by_role("checkbox").tap()
    submit_dialog(page, "Apply")
    assert get_threshold(tiny_line) == 1e6


def test_page_shows_why_change_is_refused(tiny_line, open_page):
    # This check part is dark except for the paint, so it gives `error` once only another region is inspected.
    check_image = make_painted_part(30, "paint")
    check_image[:, :240] = 0
    draft = Draft(tiny_line.station, "test")
    draft.add_images([LabeledImage(check_image, "paint", name="check.png")], as_check_parts=True)
    draft.commit()
    original = tiny_line.station.load_recipe()

    page = open_page(tiny_line, "threshold")
    page.get_by_role("slider").tap(position={"x": 2, "y": 100})
    tap_buttons(page, "Set this threshold…")
    expect(page.locator(".refusal")).to_contain_text("would reject 6 of 6")
    expect(find_button(page, "Apply")).to_be_disabled()
    submit_dialog(page, "Cancel")

    follow_link(page, "Set-up")
    follow_link(page, "Regions")
    drag_on_image(page, (60, 60), (200, 300))
    tap_buttons(page, "Save the regions…")
    expect(page.locator(".refusal")).to_contain_text("instead of `nok` for the faulty check part check.png")
    expect(find_button(page, "Apply")).to_be_disabled()
    expect(page.get_by_role("checkbox")).to_have_count(0)
    assert tiny_line.station.load_recipe() == original


def test_page_shows_profile_choice(tiny_line, open_page):
    page = open_page(tiny_line, "gallery")
    expect(page.locator("main .profile")).to_contain_text("the station's encoder has no transformer")
    tap_buttons(page, "Exemplar of paint", "Remove")
    expect(page.locator(".change-preview .profile")).to_contain_text("Profile fast, chosen by the station: 1 fault")


def test_page_names_outlier(line, open_page):
    page, noise = open_page(line, "gallery"), np.random.default_rng(0).integers(0, 256, (360, 480, 3), np.uint8)
    upload = {"name": "stray.png", "mimeType": "image/png", "buffer": encode_png(noise)}
    page.locator("input[type=file]").set_input_files(upload)
    tap_buttons(page, "good")
    expect(page.locator(".change-preview .warning")).to_contain_text("stray.png")
    submit_dialog(page, "Teach")
    expect(page.locator("main .warning")).to_contain_text("stray.png")
    expect(find_button(page, "Exemplar of good").last).to_have_text("Check")
