"""Tells TensorFlow what to compute on. It accepts such settings only before its first operation."""

import ctypes
import os
from pathlib import Path

import keras
import tensorflow as tf

from ...training.devices import Device, unavailable


def describe(type: str) -> list[str]:
    """Returns a line for each device of that type that TensorFlow can use, and takes no memory on any."""
    lines = []
    for number, device in enumerate(tf.config.list_physical_devices(type)):
        details = tf.config.experimental.get_device_details(device)
        lines.append(f"device: {number}, name: {details.get('device_name', device.name)}")
        if capability := details.get("compute_capability"):
            lines[-1] += f", compute capability: {capability[0]}.{capability[1]}"
    return lines


def use(threads: int, device: Device) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    # The operations of one step mostly depend on each other, so handing them between threads only costs time.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    # TensorFlow prefers any other visible device to the CPU, and a mask hides only NVIDIA's.
    visible = tf.config.list_physical_devices("CPU")
    if device.type == "CPU":
        tf.config.set_visible_devices(visible)
        return
    found = tf.config.list_physical_devices(device.type)
    if device.number >= len(found):
        raise unavailable(device.type, "TensorFlow cannot use the one that the worker was given.")
    tf.config.set_visible_devices([*visible, found[device.number]])
    if device.megabytes:
        limit = tf.config.LogicalDeviceConfiguration(memory_limit=device.megabytes)
        tf.config.set_logical_device_configuration(found[device.number], [limit])
    # With this, Keras also rules out XLA, some of whose GPU code is not deterministic.
    tf.config.experimental.enable_op_determinism()
    # Deterministic TensorFlow refuses to draw random numbers until it has a seed.
    keras.utils.set_random_seed(0)


def computes_bfloat16() -> bool:
    """Tells whether this worker computes on a CPU that has instructions for it, and with oneDNN, which uses them."""
    on_cpu = all(device.device_type == "CPU" for device in tf.config.get_visible_devices())
    with_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() not in ("0", "false")
    return on_cpu and with_onednn and "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


def return_freed_memory() -> None:
    """The C library would keep the tens of megabytes that compiling has used, in heaps that nothing else draws on."""
    ctypes.CDLL(None).malloc_trim(0)
