"""Touch input for the operator's page in Playwright."""

import time

import numpy as np
from playwright.sync_api import expect


def find_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def tap_buttons(page, *names):
    for name in names:
        find_button(page, name).last.tap()


def submit_dialog(page, button_name):
    """Tap a dialog's button, and wait until the request has succeeded and the dialog has closed."""
    find_button(page.locator("dialog"), button_name).tap()
    expect(page.locator("dialog")).to_have_count(0)


def follow_link(page, name):
    page.get_by_role("link", name=name).first.tap()


def drag_on_image(page, start, end):
    """Drag between two image pixels. Explicit event timestamps make it a fast drag, however slow the machine is."""
    layer = page.locator(".boxes").last
    expect(layer).to_be_visible()
    to_screen = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    screen_points = [layer.evaluate(to_screen, point) for point in np.linspace(start, end, 5).tolist()]
    touch_points = [[{"x": point["x"], "y": point["y"]}] for point in screen_points]
    session, start_time = page.context.new_cdp_session(page), time.time()
    events = zip(["touchStart", *["touchMove"] * 4, "touchEnd"], [*touch_points, []])
    for index, (event_type, points) in enumerate(events):
        event = {"type": event_type, "touchPoints": points, "timestamp": start_time + index / 60}
        session.send("Input.dispatchTouchEvent", event)
