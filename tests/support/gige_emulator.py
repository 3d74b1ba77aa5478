"""Aravis's emulated GigE Vision camera on loopback, with a settable image and a trigger input.

    python gige_emulator.py DIRECTORY PIXEL_FORMAT TRIGGER_SELECTOR

Each line of standard input is a command, acknowledged with "done":

    load FILE.npy   capture this image from now on
    pulse           send one pulse to the trigger input
    lost-pulse      the same, but the frame is lost on the network
    repeat          stop the sensor noise

The top left pixel is the exposure time in units of 100 us, and the bottom right pixel is noise. The camera starts with
the settings that break a hardware trigger: a frame rate limit, both edges, and for FrameBurstStart a burst of 2 frames.
"""

import ctypes
import itertools
import sys
import threading
import time
from ctypes import c_char_p, c_double, c_uint32, c_void_p
from pathlib import Path

import numpy as np

# Register addresses.
WIDTH, HEIGHT, PIXEL_FORMAT, TRIGGER_ACTIVATION, TRIGGER_INPUT = 0x100, 0x104, 0x128, 0x308, 0x30C
FRAME_RATE_ENABLE, BURST_FRAME_COUNT = 0x1E0, 0x1E4

ANY_EDGE = 1
PIXEL_FORMAT_CODES = {
    "RGB8": 0x02180014,
    "Mono10": 0x01100003,
    "Mono12": 0x01100005,
    "Mono16": 0x01100007,
    "Mono12Packed": 0x010C0006,
}
REGISTER_XML = (
    '<IntReg Name="{}"><Address>{:#x}</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>'
    "<Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>"
)
EXTRA_FEATURES_XML = (
    '<Integer Name="FocusStepper"><Value>0</Value><Min>0</Min><Max>100</Max></Integer>'
    '<Boolean Name="AcquisitionFrameRateEnable"><pValue>FrameRateEnableRegister</pValue></Boolean>'
    + REGISTER_XML.format("FrameRateEnableRegister", FRAME_RATE_ENABLE)
    + REGISTER_XML.format("AcquisitionBurstFrameCount", BURST_FRAME_COUNT)
)

aravis = ctypes.CDLL("libaravis-0.8.so.0")


def call_pointer_function(name, *arguments):
    function = getattr(aravis, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def build_genicam_xml(trigger_selector):
    """Return the XML of Aravis's camera with more features, and with its software trigger renamed to Line1."""
    size = ctypes.c_size_t()
    camera = call_pointer_function("arv_fake_camera_new", b"1")
    address = call_pointer_function("arv_fake_camera_get_genicam_xml", camera, ctypes.byref(size))
    any_edge_xml = f'<EnumEntry Name="AnyEdge"><Value>{ANY_EDGE}</Value></EnumEntry>'
    return (
        ctypes.string_at(address, size.value)
        .decode()
        .replace('<EnumEntry Name="Software"', '<EnumEntry Name="Line1"')
        .replace('<EnumEntry Name="FrameStart"', f'<EnumEntry Name="{trigger_selector}"')
        .replace('<EnumEntry Name="RisingEdge"', f'{any_edge_xml}<EnumEntry Name="RisingEdge"')
        .replace("</RegisterDescription>", f"{EXTRA_FEATURES_XML}</RegisterDescription>")
    )


class Emulator:
    def __init__(self, directory, pixel_format, trigger_selector):
        xml_path = Path(directory, "camera.xml")
        xml_path.write_text(build_genicam_xml(trigger_selector))
        self.server = call_pointer_function(
            "arv_gv_fake_camera_new_full", b"127.0.0.1", b"EMU1", c_char_p(bytes(xml_path))
        )
        self.camera = call_pointer_function("arv_gv_fake_camera_get_fake_camera", self.server)
        self.image, self.noise = np.zeros((1, 1), np.uint8), itertools.cycle(range(7))
        self.pulse_count, self.exposure_event = 0, threading.Event()
        self.write_register(PIXEL_FORMAT, PIXEL_FORMAT_CODES[pixel_format])
        self.write_register(FRAME_RATE_ENABLE, 1)
        self.write_register(TRIGGER_ACTIVATION, ANY_EDGE)
        self.write_register(BURST_FRAME_COUNT, 2 if trigger_selector == "FrameBurstStart" else 1)
        self.callback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint32, c_uint32, c_uint32)(self.fill_buffer)
        aravis.arv_fake_camera_set_fill_pattern(self.camera, self.callback, None)

    def read_register(self, address):
        value = c_uint32()
        aravis.arv_fake_camera_read_register(self.camera, address, ctypes.byref(value))
        return value.value

    def write_register(self, address, value):
        aravis.arv_fake_camera_write_register(self.camera, address, value)

    def fill_buffer(self, buffer, _user_data, exposure_us, _gain, _format):
        pixels = (self.image[..., ::-1] if self.image.ndim == 3 else self.image).copy()
        pixels[0, 0], pixels[-1, -1] = min(exposure_us // 100, 255), next(self.noise)
        payload_size = pixels.shape[0] * pixels.shape[1] * (self.read_register(PIXEL_FORMAT) >> 16 & 0xFF) // 8
        address = call_pointer_function("arv_buffer_get_data", c_void_p(buffer), None)
        ctypes.memmove(address, pixels.ctypes.data, min(pixels.nbytes, payload_size))
        self.exposure_event.set()

    def send_pulse(self):
        self.pulse_count += 1
        if self.read_register(FRAME_RATE_ENABLE) and self.pulse_count % 2 == 0:
            return  # above the frame rate limit: the pulse is ignored, and the frame counter has no gap
        edge_count = 2 if self.read_register(TRIGGER_ACTIVATION) == ANY_EDGE else 1
        for _ in range(edge_count * self.read_register(BURST_FRAME_COUNT)):
            self.exposure_event.clear()
            self.write_register(TRIGGER_INPUT, 1)
            assert self.exposure_event.wait(30), "the trigger is not armed"

    def run_command(self, command, argument):
        if command == "load":
            self.image = np.load(argument)
            self.write_register(WIDTH, self.image.shape[1])
            self.write_register(HEIGHT, self.image.shape[0])
        elif command == "pulse":
            self.send_pulse()
        elif command == "lost-pulse":
            aravis.g_object_set(self.server, b"gvsp-lost-ratio", c_double(1), None)
            self.send_pulse()
            time.sleep(0.3)  # Aravis does not signal when it has dropped the last packet
            aravis.g_object_set(self.server, b"gvsp-lost-ratio", c_double(0), None)
        elif command == "repeat":
            self.noise = itertools.repeat(0)


if __name__ == "__main__":
    emulator = Emulator(*sys.argv[1:])
    for line in sys.stdin:
        command, _, argument = line.strip().partition(" ")
        emulator.run_command(command, argument)
        print("done", flush=True)
