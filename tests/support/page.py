"""A running line with its page: Mosquitto, the daemon on the demo's belt, and an HTTP client."""

import http.client
import itertools
import json
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import cv2

from siamese_edge.deploy.demo.belt import Belt
from siamese_edge.deploy.demo.parts import make_part
from siamese_edge.edge.storage.users import UserStore
from siamese_edge.edge.web.server import serve_page
from tests.support.broker import Broker, wait_until
from tests.support.daemon import STATION_NAME, configure_station, run_daemon_in_thread

PASSWORD = "a long pässword"
REQUEST_TIMEOUT_S = 120


def make_painted_part(seed, label="good"):
    """Return a part of the belt's frame size. Every fault is a red square that even the tiny encoder detects."""
    image = make_part(seed).image.copy()
    if label != "good":
        image[80:176, 280:376] = (0, 0, 255)
    return image


def encode_png(image):
    return cv2.imencode(".png", image)[1].tobytes()


class ApiClient:
    """A path without a leading slash is relative to /api/."""

    def __init__(self, url, token=None):
        self.url, self.token = url, token

    def send(self, method, path, body=None, headers=None):
        """Return the response, whatever its status. Its `body` attribute holds bytes or decoded JSON."""
        headers = dict(headers or {})
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=REQUEST_TIMEOUT_S)) as connection:
            connection.request(method, path if path.startswith("/") else f"/api/{path}", body, headers)
            response = connection.getresponse()
            response.body = response.read()
        if response.getheader("Content-Type") == "application/json":
            response.body = json.loads(response.body)
        return response

    def call(self, method, path, body=None):
        """Return the response's body, and fail unless the status is 200."""
        response = self.send(method, path, body)
        assert response.status == 200, response.body
        return response.body

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, body=None):
        return self.call("POST", path, body)

    def sign_in(self, name):
        """Return a client with a new session of this user."""
        return ApiClient(self.url, self.post("session", {"name": name, "password": PASSWORD})["token"])

    def wait_for_live_result(self, result_id):
        """Return the first live state that shows this result."""

        def get_matching_state():
            state = self.get("live")
            return state["part"] and state["part"]["id"] == result_id and state

        return wait_until(get_matching_state, f"result {result_id} in the live state")


class LineHarness:
    def __init__(self, daemon, belt, scada, broker):
        self.daemon, self.station, self.belt, self.scada, self.broker = daemon, daemon.station, belt, scada, broker
        self._trigger_ids, self._server_stack = itertools.count(1), ExitStack()
        self.url = "http://127.0.0.1:0/"

    def start_page(self):
        self.url = self._server_stack.enter_context(serve_page(self.daemon, urlsplit(self.url).netloc))
        self.api = ApiClient(self.url)

    def stop_page(self):
        self._server_stack.close()

    def present_image(self, image):
        """Make `image` the camera's frame, and wait until the daemon has received it."""
        self.belt.present_part(image)
        get_latest_frame = self.daemon.job_queue.get_latest_frame
        wait_until(lambda: getattr(get_latest_frame(), "image", None) is image, "the part under the camera")

    def trigger_inspection(self, image):
        """Trigger an inspection of `image` over MQTT, and return the published result."""
        self.present_image(image)
        return self.scada.trigger_and_wait(STATION_NAME, next(self._trigger_ids))

    def inspect_image(self, image):
        """Like `trigger_inspection`, but also wait until the history has the result and, unless an error, its image."""
        result = self.trigger_inspection(image)

        def is_stored():
            entry = self.daemon.history.get_entry(result["id"])
            return entry and (entry.image or result["verdict"] == "error")

        wait_until(is_stored, "the result in the history")
        return result

    def inspect_part(self, seed, label="good"):
        return self.inspect_image(make_part(7_000_000 + seed, label).image)

    def add_user(self, role):
        """Add a user whose name is the role, and return a client that is signed in as that user."""
        UserStore(self.station.database).add_user(role, role, PASSWORD, "test")
        return self.api.sign_in(role)


@contextmanager
def run_line(station_directory, **sections):
    """Yield a LineHarness. `sections` are changes to station.yaml. The history stores every result's image."""
    with Broker(station_directory.parent) as broker, broker.create_subscriber() as scada:
        defaults = {"mqtt": {"broker": broker.url}, "trigger": {"mode": "mqtt"}, "history": {"sample_every": 1}}
        station, belt = configure_station(station_directory, **defaults, **sections), Belt()
        with run_daemon_in_thread(station, source=belt) as daemon:
            wait_until(lambda: not daemon.status.broker_error, "the daemon's connection to the broker")
            line = LineHarness(daemon, belt, scada, broker)
            line.start_page()
            try:
                yield line
            finally:
                line.stop_page()
