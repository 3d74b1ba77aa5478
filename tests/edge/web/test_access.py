"""Authentication, authorization and request limits, enforced by the server."""

import json
import re
import socket
import ssl
import subprocess
import urllib.request

import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.storage.users import UserStore
from siamese_edge.edge.web.server import serve_page
from tests.support.broker import wait_until
from tests.support.daemon import DaemonProcess, configure_station, write_part_images
from tests.support.page import PASSWORD

ENGINEER_ROUTES = {
    "post /api/proposals/{id}/accept",
    "post /api/recipes",
    "post /api/recipes/import",
    "post /api/recipes/{number}/copy",
    "post /api/recipes/{number}/switch",
    "get /api/recipes/{number}/export",
    "put /api/mode",
}


def test_every_route_requires_its_role(tiny_line):
    viewer, operator = tiny_line.add_user("viewer"), tiny_line.add_user("operator")
    paths = tiny_line.api.get("/openapi.json")["paths"]
    routes = {f"{method} {path}" for path in paths for method in paths[path] if path != "/api/session"}
    assert routes > ENGINEER_ROUTES
    for route in routes:
        method, path = re.sub(r"{\w+}", "1", route).split()
        statuses = [client.send(method.upper(), path).status for client in (tiny_line.api, viewer, operator)]
        assert statuses[0] == 401, route
        assert (statuses[1] == 403) == (method != "get" or route in ENGINEER_ROUTES), route
        assert (statuses[2] == 403) == (route in ENGINEER_ROUTES), route
        assert max(statuses) < 500, route


def test_new_password_ends_sessions_and_failed_sign_ins_are_rate_limited(tiny_line):
    operator = tiny_line.add_user("operator")
    UserStore(tiny_line.station.database).set_password("operator", "another password", "test")
    assert operator.send("GET", "gallery").status == 401
    statuses = [
        tiny_line.api.send("POST", "session", {"name": "operator", "password": PASSWORD}).status for _ in range(6)
    ]
    assert statuses == [401] * 5 + [429]
    assert operator.token.encode() not in b"".join(
        path.read_bytes() for path in tiny_line.station.directory.glob("*.db*")
    )


def test_station_without_users_serves_only_same_origin_loopback_requests(tiny_line):
    assert tiny_line.api.get("session")["user"]["role"] == "engineer"
    for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}):
        for method, path in (("GET", "live"), ("GET", "gallery"), ("POST", "counters/reset")):
            assert tiny_line.api.send(method, path, headers=headers).status == 403
    assert "frame-ancestors 'none'" in tiny_line.api.send("GET", "/").getheader("Content-Security-Policy")
    with pytest.raises(UserError, match="siamese-edge user add"), serve_page(tiny_line.daemon, "0.0.0.0:0"):
        pass


def test_invalid_address_or_busy_port_raises_user_error(tiny_line):
    with socket.create_server(("127.0.0.1", 0)) as busy_socket:
        for listen in (str(busy_socket.getsockname()[1]), "localhost", "70000"):
            with pytest.raises(UserError, match="cannot be served"), serve_page(tiny_line.daemon, listen):
                pass


def test_oversized_and_invalid_uploads_are_refused_and_not_stored(tiny_line):
    declared = tiny_line.api.send("POST", "shots?name=a.png", headers={"Content-Length": str(31 * 2**20)})
    assert (declared.status, "30 MB" in declared.body["detail"]) == (413, True)
    undeclared = tiny_line.api.send("POST", "changes", iter([b" " * 2**20, b" "]), {"Content-Type": "application/json"})
    assert undeclared.status == 413
    for path in ("shots?name=a.png", "recipes/import"):
        assert tiny_line.api.send("POST", path, b"not what it should be").status == 400
    assert tiny_line.api.send("POST", "changes", {"recipe": 1, "change": {"kind": "teach"}}).status == 422
    assert len(tiny_line.station.list_recipes()) == 1 and not list(tiny_line.station.directory.glob("shots/*"))


def test_installed_daemon_serves_page_over_tls(tiny_station_directory, tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout page.key -out page.pem -subj /CN=page -addext"
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1"], cwd=tiny_station_directory, check=True)
    configure_station(
        tiny_station_directory, web={"certificate": "page.pem", "key": "page.key"}, camera={"loop": True, "fps": 2}
    )
    UserStore(configure_station(tiny_station_directory).database).add_user("Zoë", "viewer", PASSWORD, "test")
    frames = write_part_images(tmp_path / "frames", tiny_station_directory, ["nok"])
    with DaemonProcess(tiny_station_directory, "--camera", frames, "--web", "0") as daemon:
        daemon.wait_for_log("page is at")
        url = re.search(r"https://127\.0\.0\.1:\d+/", daemon.log)[0]
        ssl_context = ssl.create_default_context(cafile=tiny_station_directory / "page.pem")
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl_context)
        )
        body = json.dumps({"name": "Zoë", "password": PASSWORD}).encode()
        sign_in_request = urllib.request.Request(f"{url}api/session", body, {"Content-Type": "application/json"})
        opener.addheaders = [("Authorization", f"Bearer {json.load(opener.open(sign_in_request))['token']}")]
        assert wait_until(lambda: json.load(opener.open(f"{url}api/live"))["part"])["verdict"] == "nok"
        assert daemon.stop() == 0
        assert PASSWORD not in daemon.log
