"""Proposals, ground-truth labels and acceptance records load from version-1 rows, and are stored in the same form."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from siamese_edge.edge.station.station import Station
from siamese_edge.edge.storage.proposals import ProposalStore
from siamese_edge.edge.storage.shadow_runs import GroundTruthLabel, ShadowRunStore

VERSION_1_STATION = Path(__file__).parents[2] / "fixtures" / "version-1" / "station"
ENCODER_ID = "99458596b2a07445"

# These rows are as version 1 wrote them. Never edit them.
VERSION_1_CHANGES = [
    '{"kind":"teach","label":"good","shots":[{"id":"8531d5d510457446","box":[281,84,95,96],'
    '"name":"result 1799434742403","result":1799434742403}]}',
    '{"kind":"relabel","exemplar":"b93289680d121b2d","label":"good","box":null}',
    '{"kind":"remove","exemplar":"b93289680d121b2d"}',
    '{"kind":"rename","fault":"paint","to":"Farbe/漆"}',
    '{"kind":"settings","settings":{"ignore":[[0,0,9,9]],"threshold":99.5}}',
    '{"kind":"rollback","revision":1}',
]
VERSION_1_ACCEPTANCE = (
    '{"station":"press-3","time":1799434743.9485264,"who":"engineer","trial":{"recipe":"default","revision":2,'
    '"mode":"shadow","false_rejects":{"count":0,"of":0,"low":0.0,"high":1.0},"escapes":{"count":0,"of":1,"low":0.0,'
    '"high":0.95},"marked_by":["engineer"],"unmarked":[1799434742404]},"settings":{"regions":[],"ignore":[],'
    '"locate":false,"reference":null,"smallest_defect_px":null,"mirror":"auto","escape_cost":1.0,"threshold":null,'
    '"exposure_us":null,"gain":null,"focus":null},"threshold":1.55,"exemplars":{"good":6,"paint":2},'
    '"reference":"f15968d21ea349fe","encoder":"99458596b2a07445","backend":"cpu-fp32","superseded":false}'
)
VERSION_1_MARK = (1799434742403, 1, 2, ENCODER_ID, 1, 0, "engineer")


@pytest.fixture
def database(tmp_path):
    """The version-1 station's database with the rows above, after its migration."""
    directory = shutil.copytree(VERSION_1_STATION, tmp_path / "station")
    with closing(sqlite3.connect(directory / "station.db")) as connection, connection:
        query = "INSERT INTO proposals VALUES (NULL, 'operator', 1799434744.25, 1, 'a summary', ?)"
        connection.executemany(query, zip(VERSION_1_CHANGES))
        connection.execute("INSERT INTO acceptances VALUES (1, 1, ?)", (VERSION_1_ACCEPTANCE,))
        connection.execute("INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?, ?)", VERSION_1_MARK)
    return Station.open(directory).database


def read_rows(database, query):
    with database.read_transaction() as connection:
        return list(map(tuple, connection.execute(query)))


def test_version_1_proposals_round_trip(database):
    store = ProposalStore(database)
    proposals = store.list_proposals()
    assert [proposal.model_dump(mode="json", exclude_unset=True) for proposal in proposals] == [
        {
            "id": id,
            "who": "operator",
            "time": 1799434744.25,
            "recipe": 1,
            "summary": "a summary",
            "change": json.loads(text),
        }
        for id, text in enumerate(VERSION_1_CHANGES, 1)
    ]
    for proposal in proposals:
        store.close_proposal(proposal, "engineer", "declined")
        store.add_proposal(proposal.author, proposal.recipe_number, proposal.summary, proposal.change)
    assert read_rows(database, "SELECT change FROM proposals ORDER BY id") == list(zip(VERSION_1_CHANGES))


def test_version_1_acceptance_record_round_trips(database):
    store = ShadowRunStore(database)
    record = store.get_latest_acceptance_record(1)
    assert (record.actor, record.shadow_run.escapes.total, record.exemplar_counts["paint"]) == ("engineer", 1, 2)
    store.add_acceptance_record(7, record)
    ((stored_json,),) = read_rows(database, "SELECT json FROM acceptances WHERE recipe = 7")
    expected = json.loads(VERSION_1_ACCEPTANCE)
    expected["settings"] |= {"false_reject_budget": None, "profile": "fast", "profile_choice": None}
    assert json.loads(stored_json) == expected


def test_version_1_ground_truth_label_round_trips(database):
    store = ShadowRunStore(database)
    (label,) = store.list_labels(1, 2, ENCODER_ID)
    assert label == GroundTruthLabel(1799434742403, was_rejected=True, is_faulty=False, actor="engineer")
    store.save_label(label, 1, 2, ENCODER_ID)
    assert read_rows(database, "SELECT * FROM marks") == [VERSION_1_MARK]
