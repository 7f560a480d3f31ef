# SPDX-License-Identifier: GPL-3.0-or-later
"""The simulated bench behind the real drivers. Their discovery broadcasts, so whatever opens a
device runs in a network namespace of its own, and reaches the positioner through a file socket."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

from rfprint.positioner.server import PositionerServer
from rfprint.sim.device import PLUGIN_PATH, SceneFile

ISOLATED = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
ENVIRONMENT = os.environ | {
    "SOAPY_SDR_PLUGIN_PATH": str(PLUGIN_PATH),
    "UHD_LOG_CONSOLE_LEVEL": "warning",
}


@cache
def obstacle(driver):
    """Why this driver cannot be tried here, if it cannot."""
    if not PLUGIN_PATH.is_dir():
        return "the simulated device was not built: SoapySDR's headers were missing"
    if subprocess.run(" ".join([*ISOLATED, "true"]), shell=True, capture_output=True).returncode:
        return "no network namespace can be made here"
    bridge = subprocess.run("ls /usr/lib/*/uhd/modules/*[sS]oapy*", shell=True, capture_output=True)
    return (
        "UHD's bridge to SoapySDR is missing: install uhd-soapysdr"
        if driver == "usrp" and bridge.returncode
        else None
    )


class DriverRig:
    def __init__(self, bench, folder, driver, **device):
        self.bench, self.folder, self.driver, self.device = bench, folder, driver, device
        bench.air = self._scene = SceneFile(folder / "scene")
        bench.present()
        self._server = PositionerServer(bench, f"ipc://{folder}/rail").start()
        self.positioner = self._server.address

    def close(self):
        self._server.stop()

    def arguments(self, **device):
        return self._scene.arguments(self.driver, **self.device | device)

    def command(self, *words, **device):
        radio = [f"--{self.driver}", self.arguments(**device)]
        return [sys.executable, "-m", "rfprint", *map(str, words), *radio, "--json"]

    def run(self, *words, **device):
        """The exit status, the JSON lines, and standard error."""
        done = subprocess.run(
            [*ISOLATED, *self.command(*words, **device)],
            cwd=self.folder,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    @contextmanager
    def running(self, command, seconds=400):
        """Gives the program's JSON lines as they come."""
        with subprocess.Popen(
            ["timeout", "-k", "10", str(seconds), *ISOLATED, *map(str, command)],
            cwd=self.folder,
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield (json.loads(line) for line in process.stdout if line.startswith("{"))
            finally:
                process.terminate()
