"""`engine`, `doctor` and the choice of back end, with and without the emulated GPU."""

import json
import shutil

import pytest

from siamese_edge.deploy.demo.parts import write_parts
from tests.support.jetson import create_small_bundle, get_emulated_gpu_environment, get_tools_directory, run_command


def run_on_emulator(*arguments, check=True, **env):
    return run_command(
        get_tools_directory() / "venv/bin/siamese-edge",
        *arguments,
        env={**get_emulated_gpu_environment(), **env},
        check=check,
    )


@pytest.fixture(scope="module")
def template_directory(bundle, tmp_path_factory):
    directory = tmp_path_factory.mktemp("engine")
    run_on_emulator(
        "init", directory / "station", "--encoder", create_small_bundle(bundle, directory / "encoder").directory
    )
    run_on_emulator(
        "register",
        "--station",
        directory / "station",
        "--list",
        write_parts(directory / "parts", {"good": 6, "stain": 2}),
    )
    return directory


@pytest.fixture
def station_directory(template_directory, tmp_path):
    return shutil.copytree(template_directory / "station", tmp_path / "station")


def test_init_selects_the_gpu_and_only_a_damaged_engine_is_rebuilt(station_directory):
    assert "backend: tensorrt-int8" in (station_directory / "station.yaml").read_text()
    encoder = max(station_directory.rglob("*.plan"), key=lambda path: path.stat().st_size)
    encoder.write_bytes(encoder.read_bytes()[:-1000] + bytes(1000))
    process = run_on_emulator("engine", "--station", station_directory)
    assert process.stderr.count("Building") == process.stderr.count("Building the encoder") == 1
    assert "convolutions run in INT8" in process.stdout


def test_engine_copied_from_another_device_is_rebuilt(template_directory, station_directory):
    old_plans = set(station_directory.rglob("*.plan"))
    process = run_on_emulator(
        "inspect",
        "--station",
        station_directory,
        "--json",
        template_directory / "parts/stain-006.png",
        EMULATED_CUDA="13000",
    )
    assert json.loads(process.stdout)["verdict"] == "nok"
    new_plans = set(station_directory.rglob("*.plan"))
    assert len(new_plans) == len(old_plans) and not new_plans & old_plans


def test_after_upgrade_option_builds_engines_only_for_a_new_platform(station_directory):
    arguments = ("engine", "--after-upgrade", "--station", station_directory)
    assert run_on_emulator(*arguments).stdout == ""
    assert "Building the encoder" in run_on_emulator(*arguments, EMULATED_TENSORRT="10.13.2").stderr


def test_doctor_compares_the_gpu_with_the_cpu_and_times_each_stage(template_directory, station_directory):
    report = json.loads(
        run_on_emulator(
            "doctor", "--station", station_directory, "--camera", template_directory / "parts", "--json"
        ).stdout
    )
    checks = {check["check"]: check for check in report["checks"]}
    assert [checks[name]["status"] for name in ("gpu", "backend", "timing")] == ["ok"] * 3
    assert checks["verdicts"]["values"]["verdicts"] == 8
    assert {"encoder_ms", "search_ms", "faults_ms", "total_ms"} <= set(checks["timing"]["values"])


def test_cuda_error_in_the_daemon_gives_the_verdict_error_and_exit_code_1(template_directory, station_directory):
    arguments = ("run", "--station", station_directory, "--camera", template_directory / "parts")
    process = run_on_emulator(
        *arguments, check=False, EMULATED_FAILURE_AT_LAUNCH=30
    )  # after the comparison with the CPU and a few frames
    verdicts = [json.loads(line)["verdict"] for line in process.stdout.splitlines()]
    assert verdicts[0] == "ok" and verdicts[-1] == "error"
    assert set(verdicts[verdicts.index("error") :]) == {"error"}
    assert process.returncode == 1 and "CUDA error" in process.stderr


def test_missing_gpu_is_reported_without_a_fallback_to_the_cpu(template_directory, station_directory):
    command = get_tools_directory() / "venv/bin/siamese-edge"
    for arguments in (["engine"], ["doctor"], ["run", "--camera", template_directory / "parts"]):
        process = run_command(command, *arguments, "--station", station_directory, check=False)
        assert process.returncode == 1
        assert "libcuda" in process.stdout + process.stderr
        assert "Traceback" not in process.stderr and '"ok"' not in process.stdout


def test_tensorrt_below_the_minimum_version_is_refused(station_directory):
    assert (
        "older than 10.3"
        in run_on_emulator("engine", "--station", station_directory, check=False, EMULATED_TENSORRT="8.6.2").stderr
    )


def test_engine_command_succeeds_on_a_cpu_station(cli, taught_station):
    assert "needs no engine" in cli("engine", "--station", taught_station).stdout
