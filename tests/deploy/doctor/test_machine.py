import pytest

from siamese_edge.deploy.doctor import machine


@pytest.mark.parametrize(
    ("mode_names", "current_id", "expected"),
    [
        (["15W", "25W", "MAXN_SUPER", "7W"], 0, "nvpmodel -m 2"),
        (["15W", "25W", "MAXN_SUPER", "7W"], 2, "fastest"),
        (["15W", "7W"], 1, "nvpmodel -m 0"),
        (["MAXN", "MODE_15W", "MODE_30W"], 2, "nvpmodel -m 0"),
        ([], 0, "cannot be read"),
    ],
)
def test_power_mode_is_compared_with_fastest_mode_of_module(tmp_path, mode_names, current_id, expected):
    definitions = [f"< POWER_MODEL ID={mode_id} NAME={name} >" for mode_id, name in enumerate(mode_names)]
    for path, text in (
        (tmp_path / "etc/nvpmodel.conf", "\n".join(["# < POWER_MODEL ID=9 NAME=MAXN >", *definitions])),
        (tmp_path / "var/lib/nvpmodel/status", f"pmode:{current_id:04} fmode:quiet"),
    ):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert expected in machine.check_power_mode(tmp_path).message


@pytest.mark.parametrize(("online", "expected"), [("0-11", "ok"), ("0-7", "warning")])
def test_offline_cores_cause_warning(tmp_path, online, expected):
    (cpu_directory := tmp_path / "sys/devices/system/cpu").mkdir(parents=True)
    (cpu_directory / "present").write_text("0-11\n")
    (cpu_directory / "online").write_text(online + "\n")
    assert machine.check_cores(tmp_path).status == expected
