"""Installs siamese-edge as a service on JetPack 6 (Orin) or 7 (Thor, and Orin from 7.2), with the system's Python.

  sudo python3 deploy/install.py press-3 --encoder BUNDLE     install or upgrade, with a station for each name
  sudo python3 deploy/install.py --uninstall                  remove all but the stations, backups and passwords

For a plant without a network:

  python3 deploy/install.py --pack plant.tar --jetpack 6 --encoder BUNDLE     on any connected Linux machine
  tar xf plant.tar && sudo python3 siamese-edge/install.py press-3            on the Jetson
"""

# This file is copied into the archive and runs before the package exists, so it imports only the standard library.

import argparse
import email.message
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
import zipfile
from importlib.util import find_spec
from pathlib import Path

NAME = "siamese-edge"  # of the package, the command, the user and the service
SCRIPT_DIRECTORY = Path(__file__).resolve().parent
PYTHON_VERSION = "{}.{}".format(*sys.version_info)
JETPACK_TARGETS = {6: ("3.10", 35), 7: ("3.12", 39)}  # the Python version, and the minor version of glibc
DEVICE_GROUPS = ("video", "render", "plugdev")
CUDA_BIN_DIRECTORY = "/usr/local/cuda/bin"
SERVICE_UMASK = 0o027  # as in the unit
GPU_PROBE_SCRIPT = (
    "import cv2, onnxruntime; from siamese_edge.edge.backends.tensorrt.probe import find_gpu_error; "
    "raise SystemExit(find_gpu_error())"
)


class InstallError(Exception):
    """Its message is one line: the cause, then the remedy."""


def run_command(*command: str | Path, umask: int = -1) -> None:
    if exit_code := subprocess.run(command, umask=umask).returncode:
        text = shlex.join(map(str, command))[:200]
        raise InstallError(f"`{text}` failed with exit code {exit_code}. Fix the cause above and run this again.")


def download_wheels(wheel_directory: Path, python_version: str, glibc_minor: int, machine: str) -> None:
    """Build this checkout's wheel, and download its dependencies for the target, except OpenCV and TensorRT."""
    if not (SCRIPT_DIRECTORY.parent / "setup.cfg").exists():
        raise InstallError("This file is neither in a checkout nor in a complete archive. Unpack the archive again.")
    if not find_spec("ensurepip"):
        raise InstallError("This Python has no pip. Run `sudo apt install python3-venv`.")
    print("Collecting the packages", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        venv, source, inputs, pins = (Path(temporary_directory, name) for name in ("venv", "source", "in.txt", "pins"))
        pip = (venv / "bin/pip", "--quiet", "--disable-pip-version-check")
        run_command(sys.executable, "-m", "venv", venv)
        run_command(*pip, "install", "uv")  # pip evaluates markers for the running Python, not for the target
        shutil.copytree(SCRIPT_DIRECTORY.parent, source, ignore=_list_ignored_names)
        run_command(*pip, "wheel", "--no-deps", "--wheel-dir", wheel_directory, source)
        requirements = [
            requirement.removesuffix('; extra == "gpu"')  # the markers of the other extras evaluate to false
            for requirement in _read_metadata(wheel_directory).get_all("Requires-Dist", [])
            if not requirement.startswith("opencv")
        ]
        # JetPack's OpenCV is built against NumPy 1. PyCUDA has no wheels, so the last three build it on the device.
        inputs.write_text("\n".join([*requirements, "numpy<2", "pip", "setuptools", "wheel"]))
        version_option = f"--python-version={python_version}"
        uv_options = (
            f"--python-platform={machine}-manylinux_2_{glibc_minor}",
            "--only-binary=:all:",
            "--no-binary=pycuda",
        )
        run_command(venv / "bin/uv", "pip", "compile", "-q", version_option, *uv_options, inputs, "-o", pins)
        tags = [*(f"manylinux_2_{minor}" for minor in range(glibc_minor, 16, -1)), "manylinux2014"]
        pip_options = ("--no-deps", version_option, *(f"--platform={tag}_{machine}" for tag in tags))
        run_command(*pip, "download", *pip_options, "--dest", wheel_directory, "--requirement", pins)


def _list_ignored_names(directory: str, names: list[str]) -> list[str]:
    """The `ignore` callback of `copytree`. It keeps only the packages and the build's metadata files."""
    if Path(directory) != SCRIPT_DIRECTORY.parent:
        return ["__pycache__"]
    metadata_files = {"setup.cfg", "pyproject.toml", "README.md", "LICENSE", "MANIFEST.in"}
    return [name for name in names if name not in metadata_files and not Path(directory, name, "__init__.py").exists()]


def _read_dist_info(wheel_directory: Path, file_name: str) -> bytes:
    with zipfile.ZipFile(next(wheel_directory.glob("siamese_edge-*.whl"))) as wheel:
        return wheel.read(next(name for name in wheel.namelist() if name.endswith(f".dist-info/{file_name}")))


def _read_metadata(wheel_directory: Path) -> email.message.Message:
    return email.message_from_bytes(_read_dist_info(wheel_directory, "METADATA"))


def _format_target(python_version: str, machine: str) -> str:
    return f"Python {python_version} on {machine}"


def pack_archive(archive_path: Path, jetpack_major: int, machine: str, bundle_directory: Path) -> None:
    """Write a tar file with this script, the wheels and the encoder bundle."""
    python_version, glibc_minor = JETPACK_TARGETS[jetpack_major]
    with tempfile.TemporaryDirectory(dir=archive_path.parent) as temporary_directory:
        content_directory, temporary_path = Path(temporary_directory, NAME), Path(temporary_directory, "archive")
        download_wheels(content_directory / "wheels", python_version, glibc_minor, machine)
        shutil.copytree(bundle_directory, content_directory / "encoder")
        shutil.copy(__file__, content_directory)
        (content_directory / "target").write_text(_format_target(python_version, machine))
        with tarfile.open(temporary_path, "w") as archive:
            archive.add(content_directory, NAME)
        temporary_path.replace(archive_path)
    print(f"Wrote {archive_path}. On the Jetson: tar xf {archive_path.name} && sudo python3 {NAME}/install.py STATION")


class Installation:
    """Makes every change through a printed command, so that a dry run shows all of them."""

    def __init__(self, root: Path, dry_run: bool) -> None:
        """A `root` other than / stages the files there and leaves the running system alone."""
        self.root, self.dry_run, self.is_live = root, dry_run, root == Path("/")
        self.prefix = root / "opt" / NAME
        self.current_link = self.prefix / "current"
        self.bundle_directory = self.prefix / "encoder"
        self.stations_directory = root / "var/lib" / NAME
        self.backups_directory = root / "var/backups" / NAME
        self.secrets_directory = root / "etc" / NAME
        self.command_link = root / "usr/local/bin" / NAME
        self.unit_path = root / f"etc/systemd/system/{NAME}@.service"
        self.system_files = (
            self.unit_path,
            root / f"etc/udev/rules.d/70-{NAME}.rules",
            root / f"etc/sysctl.d/70-{NAME}.conf",
        )

    def install(self, station_names: list[str], wheel_directory: Path, bundle_directory: Path | None) -> None:
        self._create_user()
        release = self._build_release(wheel_directory)
        previous_release = self.current_link.resolve()
        is_upgrade = previous_release != release
        if is_upgrade:
            self._back_up_stations(previous_release if previous_release.exists() else release)
            self._execute("ln", "-sfn", release.relative_to(self.prefix), self.current_link)
        self._install_system_files(release)
        if is_upgrade:
            self._execute_if_live("systemctl", "try-restart", "--no-block", f"{NAME}@*")
        if bundle_directory and bundle_directory != self.bundle_directory:  # the service user must be able to read it
            self._execute("rm", "-rf", self.bundle_directory)
            self._execute("cp", "-r", "--no-preserve=mode", bundle_directory, self.bundle_directory)
        for name in station_names:
            self._enable_station(name)
        if is_upgrade:
            for old_release in sorted(set(self.prefix.glob("releases/*")) - {release, previous_release}):
                self._execute("rm", "-rf", old_release)

    def uninstall(self) -> None:
        if self.unit_path.exists():
            self._execute_if_live("systemctl", "stop", f"{NAME}@*")
        unit_links = sorted(self.unit_path.parent.glob(f"*.wants/{NAME}@*.service"))
        cache_directory = self.root / "var/cache" / NAME
        self._execute("rm", "-rf", *unit_links, *self.system_files, self.command_link, self.prefix, cache_directory)
        self._execute_if_live("systemctl", "daemon-reload")
        print(
            f"Kept: {self.stations_directory}, {self.backups_directory}, {self.secrets_directory} and the user {NAME}."
        )

    def _execute(self, *command: str | Path, umask: int = -1) -> None:
        print("+", shlex.join(map(str, command)), flush=True)
        if not self.dry_run:
            run_command(*command, umask=umask)

    def _execute_if_live(self, *command: str | Path) -> None:
        if self.is_live:
            self._execute(*command)

    def _execute_as_service(self, *command: str | Path) -> None:
        self._execute(*(("runuser", "-u", NAME, "--") if self.is_live else ()), *command, umask=SERVICE_UMASK)

    def _read_accounts(self, file_name: str) -> dict[str, list[str]]:
        """Return the fields of each entry of /etc/passwd or /etc/group, by name."""
        lines = (self.root / "etc" / file_name).read_text().splitlines()
        return {fields[0]: fields for fields in (line.split(":") for line in lines)}

    def _create_private_directory(self, directory: Path, is_owned_by_root: bool = False) -> None:
        """Create or adopt a directory that only its owner and the service's group can enter."""
        account = self._read_accounts("passwd").get(NAME)
        user, group = account[2:4] if account else (NAME, NAME)  # a dry run has not created the account
        self._execute("install", "-d", "--mode=750", directory)
        options = () if self.is_live or is_owned_by_root else ("-R",)  # staged files are created by root
        self._execute("chown", *options, f"{0 if is_owned_by_root else user}:{group}", directory)

    def _create_user(self) -> None:
        prefix_options = () if self.is_live else ("--prefix", self.root)
        if NAME not in self._read_accounts("passwd"):
            options = ("--system", "--user-group", f"--home-dir=/var/lib/{NAME}", "--shell=/usr/sbin/nologin")
            self._execute("useradd", *prefix_options, *options, NAME)
        if groups := [group for group in DEVICE_GROUPS if group in self._read_accounts("group")]:
            self._execute("usermod", *prefix_options, "--append", "--groups", ",".join(groups), NAME)
        self._create_private_directory(self.stations_directory)
        self._create_private_directory(self.secrets_directory, is_owned_by_root=True)

    def _build_release(self, wheel_directory: Path) -> Path:
        """Build and probe a virtual environment beside the one in use, so that a failure leaves the line running."""
        packages = [path for path in sorted(wheel_directory.iterdir()) if not _is_provided_by_system(path.name)]
        content = repr([PYTHON_VERSION, *(path.name for path in packages)]).encode()
        digest = hashlib.sha256(content + _read_dist_info(wheel_directory, "RECORD")).hexdigest()
        release = self.prefix / "releases" / f"{_read_metadata(wheel_directory)['Version']}-{digest[:8]}"
        python = (release / "bin/python", "-I")
        if not (release / "complete").exists():
            self._execute("rm", "-rf", release)
            self._execute(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", release)
            options = ("--no-index", "--no-deps", "--ignore-installed", "--find-links", wheel_directory, "--quiet")
            pip_wheel = next(wheel_directory.glob("pip-*.whl"))
            self._execute(*python, pip_wheel / "pip", "install", *options, pip_wheel)
            print("Installing the packages. Compiling PyCUDA takes several minutes.")
            self._execute(*python, "-m", "pip", "install", *options, *(path for path in packages if path != pip_wheel))
            self._execute("sync", "--file-system", release)
            self._execute("touch", release / "complete")
        self._execute_as_service(release / "bin/python", "-c", GPU_PROBE_SCRIPT)
        return release

    def _back_up_stations(self, release: Path) -> None:
        for station_directory in sorted(path.parent for path in self.stations_directory.glob("*/station.yaml")):
            self._create_private_directory(self.backups_directory)
            backup_path = self.backups_directory / f"{station_directory.name}-{time.strftime('%Y%m%d-%H%M%S')}.zip"
            self._execute_as_service(release / "bin" / NAME, "backup", "--station", station_directory, backup_path)

    def _install_system_files(self, release: Path) -> None:
        """Install the unit, the udev rule, the sysctl setting and the command, and apply them."""
        package_directory = release / f"lib/python{PYTHON_VERSION}/site-packages/siamese_edge/systemd"
        for path in self.system_files:
            self._execute("install", "-D", "--mode=644", package_directory / path.name, path)
        self._execute("mkdir", "-p", self.command_link.parent)
        self._execute("ln", "-sfn", self.current_link / "bin" / NAME, self.command_link)
        self._execute_if_live("systemctl", "daemon-reload")
        self._execute_if_live("udevadm", "control", "--reload")
        self._execute_if_live(
            "udevadm", "trigger", "--subsystem-match=usb", "--property-match=ID_USB_INTERFACES=*:ef0500:*"
        )
        self._execute_if_live("sysctl", "--quiet", "--system", "--pattern=^net.core.rmem_max$")

    def _enable_station(self, name: str) -> None:
        station_directory = self.stations_directory / name
        if not (station_directory / "station.yaml").exists():
            options = ("--encoder", self.bundle_directory, "--backend=tensorrt-int8")
            self._execute_as_service(self.command_link, "init", station_directory, *options)
            self._create_private_directory(station_directory)
        self._execute("systemctl", *(() if self.is_live else (f"--root={self.root}",)), "enable", f"{NAME}@{name}")
        self._execute_if_live("systemctl", "start", "--no-block", f"{NAME}@{name}")


def _is_provided_by_system(package_file_name: str) -> bool:
    """JetPack 6's NumPy 1.21.5 is too old for ONNX Runtime. Only there is 1.26, which has the same ABI, installed."""
    if package_file_name.startswith("numpy-") and find_spec("numpy"):
        import numpy

        return tuple(map(int, numpy.__version__.split(".")[:2])) >= (1, 26)
    return package_file_name.startswith("pycuda-") and find_spec("pycuda") is not None


def check_device() -> None:
    """Raise InstallError if a system package is missing, or if the archive was packed for another target."""
    missing = [module for module in ("tensorrt", "cv2") if not find_spec(module)]
    if not find_spec("pycuda"):
        missing += [program for program in ("nvcc", "g++") if not shutil.which(program)]
        missing += [] if Path(sysconfig.get_path("include"), "Python.h").exists() else ["Python.h"]
    if missing:
        raise InstallError(
            f"This system lacks {', '.join(missing)}. Run `sudo apt install nvidia-jetpack python3-dev g++`."
        )
    if len({Path("/sys/devices/system/cpu", name).read_text() for name in ("online", "present")}) > 1:
        print("This power mode disables CPU cores. If ONNX Runtime aborts below, choose another mode with nvpmodel.")
    target_path, actual_target = SCRIPT_DIRECTORY / "target", _format_target(PYTHON_VERSION, platform.machine())
    if target_path.exists() and (packed_target := target_path.read_text()) != actual_target:
        raise InstallError(
            f"This archive is for {packed_target}, but this is {actual_target}. Pack it with the right --jetpack."
        )


def install_stations(installation: Installation, station_names: list[str], bundle_directory: Path | None) -> None:
    for name in station_names:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise InstallError(f"{name!r} cannot name a service. Use up to 64 ASCII letters, digits, dots and dashes.")
    default_bundles = filter(Path.exists, (SCRIPT_DIRECTORY / "encoder", installation.bundle_directory))
    bundle_directory = bundle_directory or next(default_bundles, None)
    station_directories = [installation.stations_directory / name for name in station_names]
    if not bundle_directory and not all((directory / "station.yaml").exists() for directory in station_directories):
        raise InstallError("A new station needs --encoder BUNDLE. Create one on a PC with `siamese-edge export`.")
    os.environ["PATH"] = os.pathsep.join([CUDA_BIN_DIRECTORY, os.environ.get("PATH", os.defpath), "/usr/sbin"])
    os.umask(0o022)
    os.chdir("/")  # the service user may have no access to the caller's working directory
    check_device()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if not (wheel_directory := SCRIPT_DIRECTORY / "wheels").exists():
            wheel_directory, glibc_minor = Path(temporary_directory), int(platform.libc_ver()[1].split(".")[1])
            download_wheels(wheel_directory, PYTHON_VERSION, glibc_minor, platform.machine())
        installation.install(station_names, wheel_directory, bundle_directory)
    print("Nothing was changed." if installation.dry_run else "Installed.")
    for directory in station_directories:
        print(f"Set the camera and broker in {directory}/station.yaml, then check with:")
        print(f"  sudo -u {NAME} {NAME} doctor --station {directory}")


def parse_jetpack_version(text: str) -> int:
    """Return the major version of "7" or "7.2". All releases of a major version take the same wheels."""
    if (match := re.fullmatch(r"(\d+)(\.\d+)*", text)) and int(match[1]) in JETPACK_TARGETS:
        return int(match[1])
    raise argparse.ArgumentTypeError(f"{text!r} is not supported. Give 6 or 7, or a release such as 7.2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="STATION", help="a station to create and start, one per camera")
    parser.add_argument("--encoder", type=Path, metavar="BUNDLE", help="for new stations (default: the archive's)")
    parser.add_argument("--root", type=Path, default=Path("/"), help="stage under this directory, and start nothing")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--uninstall", action="store_true")
    action.add_argument("--pack", type=Path, metavar="FILE", help="write an archive for a Jetson without a network")
    parser.add_argument("--dry-run", action="store_true", help="print the commands and change nothing")
    parser.add_argument(
        "--jetpack", type=parse_jetpack_version, help="the JetPack version to pack for, such as 6 or 7.2"
    )
    parser.add_argument("--machine", default="aarch64", help="the architecture to pack for (default: %(default)s)")
    args = parser.parse_args()
    if args.pack and (not args.jetpack or not args.encoder or args.dry_run):
        parser.error("--pack needs --jetpack and --encoder, and has no dry run")
    if args.names and (args.pack or args.uninstall):
        parser.error(f"--pack and --uninstall take no station. To retire one: systemctl disable --now {NAME}@STATION")
    if args.encoder and not (args.encoder / "int8-tensorrt.onnx").exists():
        raise InstallError(f"{args.encoder} is not a calibrated encoder bundle. Create one with `siamese-edge export`.")
    if args.pack:
        return pack_archive(args.pack.resolve(), args.jetpack, args.machine, args.encoder)
    if os.geteuid() and not args.dry_run:
        raise InstallError("This needs root. Run it with sudo.")
    installation = Installation(args.root.resolve(), args.dry_run)
    if args.uninstall:
        return installation.uninstall()
    install_stations(installation, args.names, args.encoder and args.encoder.resolve())


if __name__ == "__main__":
    try:
        main()
    except (InstallError, OSError, zipfile.BadZipFile) as error:
        sys.exit(f"install.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
