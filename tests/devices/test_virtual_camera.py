import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import platformdirs
import pytest

from tbscreen.core.records import digest
from tests.devices.stand_ins import LEFT_BGR, RIGHT_BGR, scene
from tests.support import ROOT

HERE = Path(__file__).parent
VIRTUAL_CAMERA = """scope:
  supported_formats: [{width: 640, height: 480, frame_rates: [30]}]
  frames: {path: /opt/frames/}
"""


@pytest.fixture
def root():
    """Built once for each version of the recipe, and kept in the user's cache folder."""
    if os.geteuid() or not shutil.which("mmdebstrap"):
        pytest.skip("needs root, mmdebstrap and debian-archive-keyring")
    recipe = HERE / "virtual_camera_root.sh"
    root = platformdirs.user_cache_path("tbscreen-tests", ensure_exists=True) / "virtual-camera"
    built_by, version = root / "recipe", digest(recipe.read_bytes())
    if not built_by.exists() or built_by.read_text() != version:
        subprocess.run(["bash", recipe, root, sys.executable], check=True)
        built_by.write_text(version)
    return root


@pytest.mark.system
def test_the_real_picamera2_captures_times_out_and_recovers_on_a_virtual_camera(root):
    shutil.rmtree(root / "opt/tbscreen", ignore_errors=True)
    shutil.copytree(ROOT / "edge/tbscreen", root / "opt/tbscreen")
    shutil.copy(HERE / "virtual_camera_check.py", root / "opt")
    pipeline = root / "usr/share/libcamera/pipeline/virtual"
    for folder in (pipeline, root / "opt/frames"):
        folder.mkdir(parents=True, exist_ok=True)
    (pipeline / "virtual.yaml").write_text(VIRTUAL_CAMERA)
    cv2.imwrite(str(root / "opt/frames/0.jpg"), scene((640, 480)))

    command = ["chroot", root, "/usr/bin/python3", "/opt/virtual_camera_check.py"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert ran.returncode == 0, ran.stderr
    report = json.loads(ran.stdout)
    assert report["first"] == report["again"]
    assert report["first"]["shapes"] == [[480, 640, 3]] * 2
    assert np.abs(np.array(report["first"]["colours"]) - [LEFT_BGR, RIGHT_BGR] * 2).max() <= 3
    assert "stopped sending pictures" in report["stall"]
