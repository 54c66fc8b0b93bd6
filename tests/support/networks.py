"""Networks of every family, written once for Keras 2 (tf-keras) and Keras 3. Each takes the library as `k`."""

import numpy as np
import tensorflow as tf


def chain(k, shape, *layers, dtype=None):
    return k.Sequential([k.Input(shape, dtype=dtype), *layers])


def fan(k, shape, *layers, before=None):
    """Applies layers side by side, so that one model checks many."""
    x = k.Input(shape)
    source = before(x) if before else x
    return k.Model(x, tf.nest.flatten([layer(source) for layer in layers]))


def dense(k):
    n = k.layers
    return chain(
        k,
        (5,),
        n.Dense(6, "relu", kernel_regularizer=k.regularizers.L1L2(0.01, 0.02), bias_constraint="non_neg"),
        n.BatchNormalization(trainable=False),
        n.Dense(4, use_bias=False, kernel_constraint=k.constraints.MaxNorm(2), trainable=False),
        n.Dense(4, activity_regularizer="l2", kernel_initializer="he_normal", name="odd.name"),
        n.ActivityRegularization(l1=0.1),
        n.Dropout(0.5),
        n.AlphaDropout(0.5),
        n.GaussianNoise(1.0),
        n.GaussianDropout(0.5),
        n.EinsumDense("ab,bc->ac", 3, bias_axes="c", activation="softmax"),
    )


def activations(k):
    n = k.layers
    names = "elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus softsign swish tanh"
    layers = [n.Activation(name) for name in [*names.split(), "leaky_relu", "relu6", "log_softmax"]]
    layers += [n.LeakyReLU(), n.LeakyReLU(0.1), n.ELU(0.5), n.PReLU(shared_axes=[1]), n.Softmax(1)]
    layers += [n.ReLU(0.5, 0.1, 0.2), n.ReLU(6.0), n.Dense(2, n.LeakyReLU(0.05))]
    return fan(k, (3, 4), *layers)


def convolutions_1d(k):
    n = k.layers
    return fan(
        k,
        (9, 4),
        n.Conv1D(3, 3, padding="causal", dilation_rate=2),
        n.SeparableConv1D(3, 3, depth_multiplier=2),
        n.DepthwiseConv1D(2, padding="same"),
        n.Conv1DTranspose(2, 3, strides=2),
        n.MaxPooling1D(2),
        n.AveragePooling1D(2, padding="same"),
        n.GlobalMaxPooling1D(),
        n.GlobalAveragePooling1D(),
        n.ZeroPadding1D((1, 2)),
        n.Cropping1D((1, 2)),
        n.UpSampling1D(2),
        n.SpatialDropout1D(0.5),
    )


def convolutions_2d(k):
    n = k.layers
    return fan(
        k,
        (7, 6, 4),
        n.Conv2D(3, (3, 2), strides=2, padding="same"),
        n.Conv2D(4, 2, groups=2),
        n.Conv2D(2, 2, dilation_rate=2, padding="same"),
        n.SeparableConv2D(3, 3, depth_multiplier=2),
        n.DepthwiseConv2D(2, strides=2, padding="same"),
        n.Conv2DTranspose(2, 3, strides=2, padding="same"),
        n.Conv2DTranspose(2, 3, strides=2, padding="same", output_padding=1),
        n.MaxPooling2D(3, 2, padding="same"),
        n.AveragePooling2D(2, padding="same"),
        n.GlobalMaxPooling2D(keepdims=True),
        n.GlobalAveragePooling2D(),
        n.ZeroPadding2D(((1, 0), (2, 1))),
        n.Cropping2D(((1, 0), (2, 1))),
        n.UpSampling2D((2, 3)),
        n.UpSampling2D(2, interpolation="bilinear"),
        n.SpatialDropout2D(0.5),
    )


def convolutions_3d(k):
    n = k.layers
    layers = [n.Conv3D(2, 2), n.Conv3DTranspose(2, 2, strides=2), n.MaxPooling3D(2), n.AveragePooling3D(2)]
    layers += [n.GlobalMaxPooling3D(), n.GlobalAveragePooling3D(), n.ZeroPadding3D(), n.Cropping3D(), n.UpSampling3D()]
    return fan(k, (4, 4, 3, 2), *layers, n.SpatialDropout3D(0.5))


def channels_first(k):
    n, first = k.layers, {"data_format": "channels_first"}
    layers = [n.ZeroPadding2D(**first), n.Conv2D(3, 3, **first), n.BatchNormalization(axis=1)]
    layers += [n.MaxPooling2D(2, **first), n.AveragePooling2D(2, 1, **first), n.Flatten(**first), n.Dense(2)]
    return chain(k, (2, 8, 6), *layers)


def normalisation(k):
    n = k.layers
    return fan(
        k,
        (3, 4),
        n.BatchNormalization(axis=1, center=False),
        n.BatchNormalization(scale=False, epsilon=0.1),
        n.BatchNormalization(renorm=True),
        n.LayerNormalization(),
        n.LayerNormalization(axis=[1, 2]),
        n.GroupNormalization(2),
        n.UnitNormalization(),
        n.Normalization(),
        n.Normalization(axis=None, invert=True),
        n.Normalization(mean=[1.0, 2, 3, 4], variance=[4.0, 3, 2, 1]),
    )


def recurrent(k):
    n = k.layers
    return fan(
        k,
        (5, 3),
        n.LSTM(4, return_state=True, dropout=0.2, recurrent_dropout=0.2),
        n.LSTM(2, recurrent_activation="hard_sigmoid", go_backwards=True, return_sequences=True),
        n.GRU(3),
        n.GRU(3, reset_after=False, unroll=True),
        n.SimpleRNN(2, return_sequences=True),
        n.RNN([n.LSTMCell(3), n.GRUCell(2), n.SimpleRNNCell(2)]),
    )


def bidirectional(k):
    n = k.layers
    frozen = n.Bidirectional(n.SimpleRNN(2, return_state=True))
    frozen.trainable = False
    return fan(
        k,
        (4, 3),
        n.Bidirectional(n.LSTM(2, recurrent_activation="hard_sigmoid", return_sequences=True)),
        n.Bidirectional(n.GRU(2), backward_layer=n.SimpleRNN(2, go_backwards=True), merge_mode="sum"),
        frozen,
    )


def convolutional_lstm(k):
    return chain(k, (3, 4, 4, 2), k.layers.ConvLSTM2D(2, 2, padding="same"))


def encoder_decoder(k):
    n, source, target = k.layers, k.Input((None, 2), name="z"), k.Input((3, 2), name="a")
    _, *state = n.LSTM(3, return_state=True)(source)
    decoded = n.LSTM(3, return_sequences=True)(target, initial_state=state)
    return k.Model([source, target], n.TimeDistributed(n.Dense(2, "softmax"))(decoded))


def masked_text(k):
    n = k.layers
    return fan(
        k,
        (6,),
        n.LSTM(2),
        n.GRU(2, return_sequences=True),
        n.Bidirectional(n.SimpleRNN(2, return_sequences=True)),
        n.GlobalAveragePooling1D(),
        n.TimeDistributed(n.Dense(2)),
        before=n.Embedding(5, 3, mask_zero=True),
    )


def masked_merges(k):
    n, a, b = k.layers, k.Input((6,), dtype="int32"), k.Input((6,), dtype="int32")
    embed = n.Embedding(5, 3, mask_zero=True)
    x, y, unmasked = embed(a), embed(b), n.Embedding(5, 3)(b)
    merged = [merge()([x, y]) for merge in (n.Add, n.Multiply, n.Maximum, n.Average, n.Concatenate)]
    merged += [n.Add()([x, unmasked]), n.Concatenate()([x, unmasked]), n.Concatenate(1)([x, y])]
    pool = n.GlobalAveragePooling1D
    return k.Model([a, b], [*merged, *(pool()(z) for z in merged)])


def attention(k):
    n, q, v = k.layers, k.Input((3, 4)), k.Input((5, 4))
    outputs = [n.MultiHeadAttention(2, 3, value_dim=2)(q, v), n.MultiHeadAttention(1, 2)(q, q, use_causal_mask=True)]
    outputs += n.MultiHeadAttention(2, 2, output_shape=3)(query=q, value=v, key=v, return_attention_scores=True)
    outputs += [n.Attention(use_scale=True)([q, v]), n.Attention(score_mode="concat")([q, v, v])]
    return k.Model([q, v], [*outputs, n.AdditiveAttention()([q, v])])


def masked_attention(k):
    n, words = k.layers, k.Input((6,), dtype="int32")
    x = n.Embedding(5, 4, mask_zero=True)(words)
    attended = n.MultiHeadAttention(2, 2)(x, x)
    block = n.GlobalAveragePooling1D()(n.LayerNormalization()(n.Add()([x, attended])))
    return k.Model(words, [attended, block, n.Attention()([x, x]), n.AdditiveAttention()([x, x])])


def merges(k):
    n, a, b = k.layers, k.Input((4,), name="b"), k.Input((4,), name="a")
    shared = n.Dense(4)
    x, y = shared(n.Dense(4)(shared(a))), shared(b)
    kinds = (n.Add(), n.Subtract(), n.Multiply(), n.Average(), n.Maximum(), n.Minimum(), n.Concatenate())
    outputs = [n.Dense(2)(merge([x, y])) for merge in (*kinds, n.Dot(1), n.Dot(1, normalize=True))]
    outputs.append(n.Reshape((-1, 2))(n.Permute((2, 1))(n.RepeatVector(3)(x))))
    return k.Model([a, b], outputs)


def dictionaries(k):
    n, inputs = k.layers, {"z": k.Input((2,), name="z"), "a": k.Input((3,), name="a")}
    return k.Model(inputs, {"y": n.Dense(1)(inputs["z"]), "b": n.Dense(2, "sigmoid")(inputs["a"])})


def nested(k):
    n, x = k.layers, k.Input((4,))
    inner = k.Input((4,))
    frozen = k.Model(inner, n.Dense(4)(n.BatchNormalization()(inner)))
    frozen.trainable = False
    declared = chain(k, (4,), n.BatchNormalization(), n.Dense(4, trainable=False), n.Dense(4))
    deferred = k.Sequential([n.Dense(4), k.Sequential([n.BatchNormalization(), n.Dense(4, "tanh")])])
    other = k.Input((4,))
    two = k.Model(other, [n.Dense(2)(other), n.Dense(3, "softmax")(other)])
    y = deferred(declared(declared(frozen(frozen(x), training=False))))
    return k.Model(x, [*two(y), deferred(x)])


def distributed_model(k):
    n = k.layers
    frame = chain(k, (4, 4, 1), n.Conv2D(2, 2, trainable=False), n.BatchNormalization(), n.Flatten(), n.Dense(3))
    return chain(k, (2, 4, 4, 1), n.TimeDistributed(frame), n.Masking(), n.GlobalMaxPooling1D())


def images(k):
    n = k.layers
    layers = [n.Rescaling(0.5, -1), n.RandomFlip(), n.RandomRotation(0.2), n.RandomZoom(0.2), n.RandomContrast(0.2)]
    layers += [n.RandomTranslation(0.1, 0.1), n.RandomBrightness(0.1), n.Resizing(9, 7), n.CenterCrop(6, 5)]
    return chain(k, (6, 6, 3), *layers, n.Conv2D(2, 2))


def categories(k):
    n = k.layers
    return fan(k, (6,), n.CategoryEncoding(5), n.CategoryEncoding(5, "count"), n.Discretization([0.5, 2.5]))


def operators(k):
    x = k.Input((4, 3))
    y = k.layers.Dense(3)(x)
    z = (2 - (x + y) * np.array([1, 2, 3], "float32")) / 4
    return k.Model(x, [k.layers.Dense(2)(-z[:, 1:, ..., None]), abs(y[:, 0]) ** 2, k.activations.relu(y[..., ::2])])


BOTH = [
    *(dense, activations, convolutions_1d, convolutions_2d, convolutions_3d, channels_first, normalisation),
    *(recurrent, bidirectional, convolutional_lstm, encoder_decoder, masked_text, masked_merges, attention),
    *(masked_attention, merges, dictionaries, nested, distributed_model, images, categories, operators),
]


def removed_layers(k):
    n, first = k.layers, {"data_format": "channels_first"}
    flat = n.Reshape((10, 6))
    return fan(
        k,
        (5, 4, 3),
        n.LocallyConnected2D(2, (2, 3), strides=(2, 1), activation="relu"),
        n.LocallyConnected2D(2, 2, **first),
        lambda x: n.LocallyConnected1D(3, 3, strides=2, use_bias=False)(flat(x)),
        lambda x: n.LocallyConnected1D(3, 2, **first)(flat(x)),
        n.ThresholdedReLU(0.3),
        n.RandomCrop(2, 3),
        n.Conv2DTranspose(2, 3, padding="same", dilation_rate=2),
        n.Dense(2, n.PReLU()),
    )


def tensorflow_functions(k):
    x = k.Input((4, 3))
    a, b = tf.split(k.layers.Dense(4)(x), 2, axis=-1)
    joined = tf.concat([a, tf.nn.gelu(b), tf.cast(a > 0, tf.float32)], -1)
    outputs = [tf.reduce_mean(joined, axis=1), tf.matmul(a, b, transpose_b=True), tf.reshape(a, [-1, 8])]
    outputs += [tf.squeeze(tf.expand_dims(a, 1), 1), tf.transpose(b, [0, 2, 1]), tf.clip_by_value(a, 0, 0.5)]
    return k.Model(x, [*outputs, tf.constant([1.0, 2.0]) * a, tf.stack([a, b], 1), tf.nn.softmax(a)])


def distributed_masks(k):
    n, each = k.layers, k.layers.TimeDistributed
    words = each(n.Dense(2))(each(n.Embedding(5, 3, mask_zero=True))(codes := k.Input((6, 2))))
    sentences = each(k.Sequential([n.Dense(2)]))(each(n.SimpleRNN(2))(words))
    return k.Model(codes, n.GlobalAveragePooling1D()(sentences))


def masked_stack(k):
    n, source, target = k.layers, k.Input((6,)), k.Input((6,))
    encoded = n.Bidirectional(n.SimpleRNN(1, return_sequences=True))(n.Embedding(5, 2, mask_zero=True)(source))
    _, *state = n.LSTM(2, return_state=True)(encoded)
    decoder = n.LSTM(2, return_sequences=True, return_state=True)
    decoded, *_ = decoder(n.Embedding(5, 2, mask_zero=True)(target), initial_state=state)
    both_ways = n.Bidirectional(n.SimpleRNN(2))(encoded, initial_state=state)
    return k.Model([source, target], [n.GlobalAveragePooling1D()(decoded), both_ways])


def masked_branch(k):
    """Keras 3 computes a mask in nodes of the graph, which would move one branch's weights before the other's."""
    n, a, b = k.layers, k.Input((6, 1)), k.Input((6, 1))
    first = n.Flatten()(n.Activation("tanh")(n.Dense(2)(a)))
    second = n.GlobalAveragePooling1D()(n.Masking()(n.Dense(2, use_bias=False)(b)))
    return k.Model([a, b], n.Concatenate()([first, second]))


def mobile_net(k):
    return k.applications.MobileNetV3Small((32, 32, 3), 0.25, weights=None, classes=3)


def tangle(k):
    """A graph whose layers have one size, so that only their order tells their weights apart."""
    random, inputs = np.random.default_rng(1), [k.Input((2,)) for _ in range(3)]
    tensors, layers = list(inputs), [k.layers.Dense(2, "tanh") for _ in range(14)]
    for layer in random.choice(layers, 20):
        a, b = random.choice(len(tensors), 2)
        tensors.append(layer(k.layers.Add()([tensors[a], tensors[b]])))
    return k.Model(inputs, [tensors[-3], k.layers.Concatenate()(tensors[:-3:2]), tensors[-1]])


def keras_operations(k):
    ops, x = k.ops, k.Input((4, 3))
    a, b = ops.split(k.layers.Dense(4)(x), 2, axis=-1)
    joined = ops.concatenate([a, ops.gelu(b), ops.cast(a > 0, "float32")], -1)
    outputs = [ops.mean(joined, axis=1), ops.einsum("bij,bkj->bik", a, b), ops.reshape(a, (-1, 8)), ops.softmax(a)]
    outputs += [ops.where(a > b, a, 0.0), ops.transpose(b, (0, 2, 1)), ops.clip(a, 0, 0.5), ops.stack([a, b], 1)]
    return k.Model(x, [*outputs, ops.pad(a, ((0, 0), (1, 1), (0, 0))), ops.max(a, -1)])


def new_layers(k):
    n = k.layers
    names = "celu glu hard_shrink hard_silu hard_tanh log_sigmoid soft_shrink sparse_plus squareplus tanh_shrink"
    layers = [n.Activation(name) for name in names.split()]
    layers += [n.RMSNormalization(), n.AdaptiveAveragePooling1D(2), n.Dense(2, k.ops.gelu), n.Identity()]
    layers.append(n.SpectralNormalization(n.Dense(2)))
    return fan(k, (4, 4), *layers, lambda x: n.GroupQueryAttention(2, 2, 1)(x, x))


ONLY_KERAS_2 = [
    removed_layers,
    tensorflow_functions,
    distributed_masks,
    masked_stack,
    masked_branch,
    mobile_net,
    tangle,
]
ONLY_KERAS_3 = [keras_operations, new_layers]
TAKE_CODES = {masked_text, masked_merges, masked_attention, categories, distributed_masks, masked_stack, masked_branch}
