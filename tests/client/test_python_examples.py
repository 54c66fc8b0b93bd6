"""Runs the examples on a small part of their data."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(server):
    if not Path("/usr/share/datasets/fashion-mnist").exists():
        pytest.skip("Debian's package dataset-fashion-mnist is not installed")
    dsn = server.dsn.replace("//postgres@", "//analyst@")

    def run(name, rows):
        command = [sys.executable, EXAMPLES / name, dsn, "--rows", str(rows), "--epochs", "3"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return run


def test_the_users_cnn_learns_fashion_mnist(analyst, example):
    assert float(example("fashion_mnist.py", 3000).rpartition(" ")[2]) > 0.72

    version = analyst.one("SELECT * FROM madlib.model_versions WHERE model = 'fashion'")
    assert (version["scorer"], version["created_by"]) == ("onnx", "analyst")


def test_the_residual_network_is_cancelled_and_resumed(example):
    printed = example("resumed_resnet.py", 1500)

    assert printed.startswith("cancelled")
    assert float(printed.rpartition(" ")[2]) > 0.7
