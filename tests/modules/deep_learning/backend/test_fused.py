"""The fused kernels take the steps that Keras takes."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from pgfit.modules.deep_learning.backend.fused import FusedAdamW, FusedBatchNormalization, fuse

IMAGES = np.random.default_rng(0).normal(1, 2, (16, 6, 6, 2)).astype(np.float32)


def network():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    convolved = [layers.Conv2D(3, 3, use_bias=False), layers.BatchNormalization(momentum=0.5), layers.ReLU()]
    return keras.Sequential([keras.Input((6, 6, 2)), *convolved, layers.Flatten(), layers.BatchNormalization()])


def trained(model, optimizer):
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(IMAGES, training=True) - IMAGES.reshape(16, -1)[:, :48]))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
    return np.concatenate([array.ravel() for array in (*model.get_weights(), model(IMAGES).numpy())])


@pytest.mark.parametrize("frozen", [False, True])
def test_fused_steps_give_the_weights_and_the_statistics_of_keras(frozen):
    plain, fused = network(), network()
    plain.layers[1].trainable = fused.layers[1].trainable = not frozen
    fuse(fused)

    assert [isinstance(layer, FusedBatchNormalization) for layer in fused.layers] == [False, True, False, False, False]
    assert trained(fused, FusedAdamW(0.01)) == pytest.approx(
        trained(plain, keras.optimizers.AdamW(0.01)), rel=5e-3, abs=1e-3
    )


@pytest.mark.parametrize("options", [{}, {"gradient_accumulation_steps": 2}])
def test_a_paced_and_damped_table_learns_as_under_keras_with_that_rate_and_epsilon(options):
    def table_after(optimizer, form=lambda gradient: gradient):
        table = keras.Variable(IMAGES[:, 0, 0])
        table.pace, table.damping = 3.0, 0.2
        optimizer.build([table])
        for rows in ([1, 1, 4], [2], [1, 5], [4]):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.square(tf.gather(table.value, rows)))
            optimizer.apply([form(tape.gradient(loss, table.value))], [table])
        return table.numpy()

    fused = FusedAdamW(0.01, weight_decay=0.6, **options)
    fused.row_share = 0.5

    # The pace does not hasten the decay. Keras would square the parts of a sparse gradient before it adds them up.
    expected = table_after(keras.optimizers.AdamW(0.03, weight_decay=0.2, epsilon=0.1, **options), tf.convert_to_tensor)
    assert table_after(fused) == pytest.approx(expected, abs=1e-5)
