"""The manual's plug-in, as a wheel that pip installs."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs/plug-ins.md").read_text()


def install(folder):
    (module,), (project, preset) = (re.findall(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL) for kind in ("python", "toml"))
    groups = tomllib.loads(project)["project"]["entry-points"]
    groups["softhier.steps"]["broken"] = "my_chip:missing"
    points = "".join(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in own.items()) for group, own in groups.items())
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: my-chip\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
        "entry_points.txt": points,
    }
    with zipfile.ZipFile("my_chip-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("my_chip/__init__.py", module)
        wheel.writestr("my_chip/tiny.toml", preset)
        for name, text in about.items():
            wheel.writestr(f"my_chip-1.dist-info/{name}", text)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--disable-pip-version-check", "--target", folder]
    subprocess.run([*pip, wheel.filename], check=True, capture_output=True)


@pytest.mark.thorough
def test_an_installed_package_adds_a_step_a_dataflow_and_a_preset(tmp_path):
    install(tmp_path / "site")

    def opt(*flags):
        command = [Path(sys.executable).with_name("softhier-opt"), *flags, "--json"]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": "site"})

    listed = json.loads(opt("--list").stdout)
    assert [*listed["steps"]["square-tiles"]["options"]] == ["side"]
    assert "mend or uninstall my-chip" in listed["steps"]["broken"]["summary"]
    assert "by-rows" in listed["dataflows"]

    Path("samples").symlink_to(Path(__file__).parents[1] / "samples")
    (command,) = re.findall(r"```sh\nsofthier-opt (.*?)```", PAGE, re.DOTALL)
    report = json.loads(opt(*shlex.split(command.replace("\\\n", ""))).stdout)
    (kernel,) = report["kernels"]
    assert (report["verified"], report["machine"], kernel["dataflow"], kernel["tile"]) == (
        True,
        "tiny",
        "by-rows",
        [16] * 3,
    )
