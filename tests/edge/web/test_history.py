"""The routes that read the history: results, review, scores, the shadow run and the live state."""

from siamese_edge.edge.station.catalog import rename_recipe
from siamese_edge.edge.station.draft import Draft
from tests.support.broker import wait_until
from tests.support.page import make_painted_part


def get_ids(results):
    return [result["id"] for result in results]


def test_unknown_faults_are_clustered_and_leave_queue_when_skipped(line):
    draft = Draft(line.station, "test")
    draft.remove_images([exemplar.id for exemplar in draft.recipe.exemplars if not exemplar.is_good])
    draft.commit()
    line.daemon.refresh_recipe()
    labels = {line.inspect_part(seed, label)["id"]: label for seed, label in enumerate(["stain", "chip"] * 3)}
    clusters = [get_ids(cluster) for cluster in line.api.get("review")["unknown"]]
    assert len(clusters[0]) > 1
    assert all(len({labels[result_id] for result_id in cluster}) == 1 for cluster in clusters)
    assert labels[line.api.get(f"results/{clusters[0][0]}/similar")[0]["id"]] == labels[clusters[0][0]]
    line.api.post("review/skip", {"results": clusters[0]})
    assert len(line.api.get("review")["unknown"]) == len(clusters) - 1


def test_results_are_paginated_and_filtered(tiny_line, monkeypatch):
    monkeypatch.setattr("siamese_edge.edge.web.routes.results.PAGE_SIZE", 2)
    labels = ["good", "paint", "good"]
    results = [tiny_line.inspect_image(make_painted_part(seed, label)) for seed, label in enumerate(labels)]
    first_page = tiny_line.api.get("results")
    last_page = tiny_line.api.get(f"results?before={first_page['next']}")
    assert get_ids(first_page["parts"] + last_page["parts"]) == get_ids(reversed(results))
    assert last_page["next"] is None
    assert get_ids(tiny_line.api.get("results?verdict=nok&trigger=2")["parts"]) == [results[1]["id"]]


def test_renamed_recipe_and_fault_keep_their_results(tiny_line):
    line, api = tiny_line, tiny_line.api
    api.call("PUT", "mode", {"mode": "shadow"})
    api.post("changes", {"recipe": 1, "change": {"kind": "rollback", "revision": 1}})
    unknown = line.inspect_image(make_painted_part(31, "paint"))
    api.post("changes", {"recipe": 1, "change": {"kind": "rollback", "revision": 2}})
    known = line.inspect_image(make_painted_part(20, "paint"))
    assert (known["fault"], unknown["fault"]) == ("paint", "unknown")

    rename_recipe(line.station, 1, "flange", "test")
    assert api.get("trial")["unmarked"] == [known["id"]]
    api.post("changes", {"recipe": 1, "change": {"kind": "rename", "fault": "paint", "to": "lacquer"}})
    assert get_ids(api.get("results?recipe=flange")["parts"]) == [known["id"], unknown["id"]]
    (renamed,) = api.get("results?recipe=flange&fault=lacquer")["parts"]
    assert (renamed["id"], renamed["recipe"], renamed["fault"]) == (known["id"], "flange", "lacquer")
    assert [get_ids(cluster) for cluster in api.get("review")["unknown"]] == [[unknown["id"]]]
    assert api.get("scores") == [known["score"]]


def test_shadow_run_counts_only_current_revision(tiny_line):
    api = tiny_line.api
    api.call("PUT", "mode", {"mode": "shadow"})
    reject = tiny_line.inspect_image(make_painted_part(30, "paint"))
    api.call("PUT", f"trial/{reject['id']}", {"faulty": False})
    assert api.get("trial")["false_rejects"] | {"low": 0} == {"count": 1, "of": 1, "low": 0, "high": 1}
    api.call("PUT", "mode", {"mode": "live"})
    assert not api.get("record")["superseded"]
    api.post("changes", {"recipe": 1, "change": {"kind": "settings", "settings": {"escape_cost": 2}}})
    assert api.get("trial")["false_rejects"]["of"] == 0
    assert api.get("record")["superseded"]


def test_stopped_inspection_loop_shows_no_verdict(tiny_line, monkeypatch):
    tiny_line.api.wait_for_live_result(tiny_line.inspect_image(make_painted_part(30))["id"])
    monkeypatch.setattr("siamese_edge.edge.web.live.HEARTBEAT_TIMEOUT_S", 0.1)
    tiny_line.daemon.stop()
    state = wait_until(lambda: (state := tiny_line.api.get("live"))["problem"] and state)
    assert (state["part"], state["picture"]) == (None, None)
