"""Writes TensorBoard's event files, which takes TensorFlow but not TensorBoard."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from .....errors import io_error
from ....model import Weights
from .failures import reason


def write_events(folder: str, epoch: int, scalars: Mapping[str, float], weights: Weights) -> None:
    summaries = [tf.raw_ops.ScalarSummary(tags=f"epoch_{name}", values=value) for name, value in scalars.items()]
    summaries += [
        tf.raw_ops.HistogramSummary(tag=f"weights/{index}", values=array.astype(np.float32))
        for index, array in enumerate(weights)
        if np.isfinite(array).all()
    ]
    try:
        writer = tf.summary.create_file_writer(folder)
        with writer.as_default():
            for summary in summaries:
                tf.summary.experimental.write_raw_pb(summary, step=epoch)
        writer.close()
    except tf.errors.OpError as error:
        raise io_error(
            f'could not write TensorBoard events to "{folder}"',
            detail=f"{reason(error)}.",
            hint="Choose a folder in which the server's operating-system user can write.",
        ) from None
