"""Cameras on loopback that speak real protocols: Motion JPEG over HTTP, RTSP through MediaMTX, and GigE Vision."""

import contextlib
import ctypes.util
import functools
import http.server
import inspect
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import yaml

from siamese_edge.edge.core.recipe import Exemplar, Recipe, RecipeSettings
from tests.support.broker import TIMEOUT_S, find_free_port, is_listening, wait_until
from tests.support.requirements import require_or_skip, require_program

PASSWORD = "s3cret-Word"
_trigger_ids = itertools.count(1)


def create_recipe(size=None, **settings):
    """Return a recipe with these settings and, if `size` is given, one good exemplar of that size."""
    exemplars = (Exemplar("id", "good", size),) if size else ()
    return Recipe(1, "bolt", 1, RecipeSettings(**settings), exemplars)


def require_next_job(job_queue):
    job = job_queue.get_next_job(TIMEOUT_S)
    assert job, f"no job within {TIMEOUT_S} s: {job_queue.get_state()}"
    return job


def trigger_and_get_job(job_queue):
    trigger_id = next(_trigger_ids)
    assert job_queue.add_trigger(trigger_id)
    job = require_next_job(job_queue)
    assert job.trigger == trigger_id
    return job


def trigger_and_get_image(job_queue):
    """Trigger until a job has an image."""
    return wait_until(lambda: (job := trigger_and_get_job(job_queue)).image is not None and job, "an image").image


def wait_for_camera_failure(job_queue, reason_code):
    def get_matching_failure():
        failure = job_queue.get_state().failure
        return failure if failure and failure.reason_code == reason_code else None

    return wait_until(get_matching_failure, reason_code)


def require_gstreamer_plugin(name):
    """The GStreamer library can be installed without its plugins."""
    paths = (Path("/usr").glob(f"{directory}/gstreamer-1.0/libgst{name}.so") for directory in ("lib*", "lib/*"))
    require_or_skip(any(itertools.chain(*paths)), f"the GStreamer plugin {name}")


def truncate_jpeg(jpeg):
    """Remove the second half of the image data and keep the end marker, as a camera with a full buffer does."""
    scan_offset = jpeg.index(b"\xff\xda")
    return jpeg[: (scan_offset + len(jpeg)) // 2].rstrip(b"\xff") + b"\xff\xd9"


def _kill_process(process):
    if process:
        process.kill()
        process.wait()


class _SceneCamera:
    """A context manager that captures `scene`: a uint8 BGR image, or a function that returns one."""

    def __init__(self, scene):
        self.scene = scene
        self.repeats_frame = False
        """JPEG only: send the previous frame again, byte for byte."""
        self.transform_jpeg = bytes
        """JPEG only: a function that is applied to each encoded frame."""
        self._random = np.random.default_rng(0)
        self._jpeg = None

    def _capture_image(self):
        return self.scene() if callable(self.scene) else self.scene

    def _capture_jpeg(self):
        if not (self.repeats_frame and self._jpeg):
            image = self._capture_image()
            noisy_image = cv2.add(image, self._random.integers(0, 2, image.shape, np.uint8))
            self._jpeg = cv2.imencode(".jpg", noisy_image, [cv2.IMWRITE_JPEG_QUALITY, 98])[1].tobytes()
        return self.transform_jpeg(self._jpeg)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class MjpegCamera(_SceneCamera):
    """Serves Motion JPEG with sensor noise at `url`."""

    def __init__(self, scene, fps=25):
        super().__init__(scene)
        self.fps = fps
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}/belt.mjpg"
        self._server = None

    def start(self):
        camera = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with contextlib.suppress(OSError):
                    while camera._server is self.server:
                        jpeg = camera._capture_jpeg()
                        header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                        self.wfile.write(header.encode() + jpeg + b"\r\n")
                        time.sleep(1 / camera.fps - time.monotonic() % (1 / camera.fps))

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def stop(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()


class RtspCamera(_SceneCamera):
    """Serves H.264 without sensor noise, or with `codec="mjpeg"` Motion JPEG, at `url`."""

    FPS = 15

    def __init__(self, directory, scene, codec="h264"):
        super().__init__(scene)
        self.port = find_free_port()
        self.url = f"rtsp://viewer:{PASSWORD}@127.0.0.1:{self.port}/belt"
        self._codec = codec
        self._server = self._encoder = self._capture_thread = None
        self._config_path = directory / f"mediamtx-{self.port}.yml"
        user = {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
        config = {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
        config |= dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)
        self._config_path.write_text(yaml.safe_dump(config | {"logLevel": "error", "paths": {"belt": None}}))

    def start(self):
        self._server = subprocess.Popen([require_program("mediamtx"), self._config_path], cwd=self._config_path.parent)
        wait_until(lambda: is_listening(self.port), "MediaMTX")
        height, width = self._capture_image().shape[:2]
        source = f"-f rawvideo -pix_fmt bgr24 -s {width}x{height}"
        encoder = "libx264 -threads 1 -preset ultrafast -tune zerolatency -qp 8 -g 8 -pix_fmt yuv420p"
        if self._codec == "mjpeg":
            source, encoder = "-f mjpeg", "copy"
        arguments = (
            f"-v fatal -probesize 32 -use_wallclock_as_timestamps 1 {source} -framerate 1000 -i - "
            f"-vsync passthrough -c:v {encoder} -f rtsp -rtsp_transport tcp {self.url}"
        )
        self._encoder = subprocess.Popen([require_program("ffmpeg"), *arguments.split()], stdin=subprocess.PIPE)
        self._capture_thread = threading.Thread(target=self._write_frames, args=(self._encoder.stdin,))
        self._capture_thread.start()
        return self

    def stop(self):
        _kill_process(self._encoder)
        _kill_process(self._server)
        if self._capture_thread:
            self._capture_thread.join()

    def suspend(self):
        """Stop sending data, and keep the connection open."""
        self._server.send_signal(signal.SIGSTOP)

    def resume(self):
        self._server.send_signal(signal.SIGCONT)

    def _write_frames(self, pipe):
        with contextlib.suppress(BrokenPipeError), pipe:
            while True:
                pipe.write(self._capture_jpeg() if self._codec == "mjpeg" else self._capture_image().tobytes())
                pipe.flush()
                time.sleep(1 / self.FPS)


class GigeCamera:
    """Controls gige_emulator.py. GigE Vision uses a fixed port and broadcasts, so it needs `in_network_namespace`."""

    source = "genicam:127.0.0.1"

    def __init__(self, directory, image, pixel_format="RGB8", trigger_selector="FrameStart"):
        assert os.environ.get("IN_NETWORK_NAMESPACE")
        self._image_path, self._image, self._process = directory / "scene.npy", image, None
        self._arguments = [directory, pixel_format, trigger_selector]

    def start(self):
        command = [sys.executable, Path(__file__).with_name("gige_emulator.py"), *self._arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.set_image(self._image)
        return self

    def set_image(self, image):
        self._image = image
        np.save(self._image_path, image)
        self.send_command(f"load {self._image_path}")

    def send_command(self, command):
        print(command, file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n"

    def stop(self):
        _kill_process(self._process)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


_RUN_TEST_SCRIPT = (
    "import pickle, runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]].__wrapped__(**pickle.load(sys.stdin.buffer))"
)


def in_network_namespace(test):
    """Decorator: run the test in a process whose only network interface is loopback. Its fixtures must be picklable."""

    @functools.wraps(test)
    def run_in_namespace(**fixtures):
        require_or_skip(ctypes.util.find_library("aravis-0.8"), "libaravis-0.8-0")
        require_program("mosquitto")  # a skip in the child process would count as a failure
        unshare = [require_program("unshare"), "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
        require_or_skip(subprocess.run([*unshare, "true"]).returncode == 0, "user namespaces")
        script = f'{require_program("ip")} link set lo up && exec "$@"'
        command = [*unshare, "sh", "-c", script, "sh", sys.executable, "-c", _RUN_TEST_SCRIPT, inspect.getfile(test)]
        environment = {**os.environ, "IN_NETWORK_NAMESPACE": "1", "LOGNAME": "root"}
        root = Path(__file__).parents[2]
        completed = subprocess.run([*command, test.__name__], input=pickle.dumps(fixtures), env=environment, cwd=root)
        assert completed.returncode == 0, "see the captured output"

    return run_in_namespace
