from siamese_edge.edge.core.user import User
from siamese_edge.edge.storage.users import UserStore
from tests.support.tiny import create_tiny_station


def test_user_is_added_changed_and_removed(tmp_path, cli):
    station = create_tiny_station(tmp_path, good_count=0)
    users = UserStore(station.database)

    def run_user(*arguments, stdin=""):
        return cli("user", *arguments, "--station", station.directory, input=stdin, check=False)

    assert "at least 8 characters" in run_user("add", "Zoë", "--role", "operator", stdin="short\n").stderr
    assert "operator  Zoë" in run_user("add", "Zoë", "--role", "operator", stdin="long enough\r\n").stdout
    assert "already a user" in run_user("add", "zoë", "--role", "viewer", stdin="long enough\n").stderr
    token = users.create_session("Zoë", "long enough", duration_hours=1)
    run_user("role", "Zoë", "--role", "viewer")
    assert users.get_session_user(token) == User("Zoë", "viewer")
    assert "No users" in run_user("remove", "Zoë").stdout
    assert users.get_session_user(token) is None
