"""Built models give the answers of the library that wrote their JSON, in Keras and in ONNX Runtime."""

import json
import re
from operator import attrgetter

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras
from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading

from pgfit.errors import UserError, program_limit_exceeded
from pgfit.modules.deep_learning.architecture import allowed, parse
from pgfit.modules.deep_learning.architecture.outputs import with_hidden
from pgfit.modules.deep_learning.backend import flat_weights, legacy
from pgfit.modules.deep_learning.backend.build import build, last_activation
from pgfit.modules.deep_learning.backend.onnx_export import to_onnx
from support import networks
from support.architecture_json import call, graph, layer, node, sequential, tensor
from support.commands import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")

FIXTURES = ROOT.parent / "shared/fixtures/madlib21/madlib21.sql"


def join(arrays):
    return b"".join(np.asarray(array, "<f4").tobytes() for array in arrays)


def randomise(model):
    """Gives a model weights far from their defaults, and returns them as MADlib stores them."""
    random, arrays = np.random.default_rng(0), []
    for variable, array in zip(model.weights, map(np.asarray, model.get_weights()), strict=True):
        positive = re.search("variance|stddev|count", variable.name)
        values = random.uniform(1, 3, array.shape) if positive else random.normal(0, 0.5, array.shape)
        arrays.append(np.asarray(values, array.dtype))
    model.set_weights(arrays)
    for part in model.layers:
        getattr(part, "finalize_state", list)()
    return join(arrays)


def rows(architecture, codes=False):
    random = np.random.default_rng(0)
    shapes = [(4, *(axis or 5 for axis in port.shape)) for port in architecture.inputs]
    return [np.float32(random.integers(0, 5, shape) if codes else random.normal(size=shape)) for shape in shapes]


def predict(model, inputs):
    tensors = [tf.constant(x) for x in inputs]
    if isinstance(model.inputs[0], keras.KerasTensor) and not hasattr(model, "keras_2") and len(inputs) > 1:
        tensors = keras.tree.pack_sequence_as(model.input, tensors)
    return tf.nest.flatten(model(tensors if len(inputs) > 1 else tensors[0], training=False))


def assert_close(found, expected, tolerance=1e-5):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b, np.float32), tolerance, tolerance, strict=True)


def assert_same_as(original, text, codes=False, run=predict):
    flat, architecture = randomise(original), parse(text)
    model, inputs = build(architecture), rows(architecture, codes)
    flat_weights.load(model, flat)
    assert flat_weights.dump(model) == flat
    assert_close(predict(model, inputs), run(original, inputs))
    assert len(model.trainable_weights) == len(original.trainable_weights)
    return model, inputs


def assert_converts(model, inputs):
    session = onnxruntime.InferenceSession(to_onnx(model, inputs))
    found = session.run(None, {f"input_{at}": x[1:] for at, x in enumerate(inputs)})
    assert_close(found, [output[1:] for output in predict(model, inputs)], 1e-4)


def compiled(model, inputs):
    """TensorFlow has channels-first kernels for a CPU only in XLA."""
    return tf.function(lambda: predict(model, inputs), jit_compile=True)()


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("network", networks.BOTH + networks.ONLY_KERAS_2)
def test_keras_2_model_keeps_its_answers(network):
    original = network(tf_keras)
    run = compiled if network is networks.channels_first else predict
    model, inputs = assert_same_as(original, original.to_json(), network in networks.TAKE_CODES, run)
    if network is not networks.mobile_net:
        assert_converts(model, inputs)


@pytest.mark.slow
@pytest.mark.parametrize("network", [networks.dense, networks.nested])
def test_keras_2_model_keeps_its_answers_in_the_format_before_2_13(network):
    original = network(tf_keras)
    original.use_legacy_config = True
    assert_same_as(original, original.to_json())


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("network", networks.BOTH + networks.ONLY_KERAS_3)
def test_keras_3_model_keeps_its_answers(network):
    original = network(keras)
    model, inputs = assert_same_as(original, original.to_json(), network in networks.TAKE_CODES)
    if network in networks.ONLY_KERAS_3:
        assert_converts(model, inputs)


def test_layer_shared_with_a_nested_model_has_one_set_of_weights():
    entry = layer("Dense", units=4) | {"shared_object_id": 1}
    inner = json.loads(sequential(layer("Dense", units=4), entry))
    text = graph(node(inner, "a", [["x", 0, 0, {}]]), node(entry, "b", [["a", 1, 0, {}]]), version="2.10.0")
    shared, x = tf_keras.layers.Dense(4), tf_keras.Input((4,))
    assert_same_as(tf_keras.Model(x, shared(networks.chain(tf_keras, (4,), tf_keras.layers.Dense(4), shared)(x))), text)


def test_regularizers_and_constraints_are_kept():
    original = networks.dense(tf_keras)
    model, _ = assert_same_as(original, original.to_json())
    assert_close([sum(model.losses)], [sum(original.losses)])
    for ours, theirs in zip(model.weights, original.weights, strict=True):
        assert type(ours.constraint).__name__ == type(theirs.constraint).__name__


def test_keras_2_1_list_of_layers_has_the_defaults_of_its_time():
    uniform = layer("VarianceScaling", scale=1.0, mode="fan_avg", distribution="uniform", seed=None, dtype="float32")
    layers = [
        layer("Embedding", input_dim=5, output_dim=3, batch_input_shape=[None, 6], input_length=6, dtype="int32"),
        layer("GRU", units=2, return_sequences=True, implementation=1, kernel_initializer=uniform, stateful=False),
        layer("LSTM", units=2, name="block/lstm"),
        layer("ReLU", max_value={"type": "ndarray", "value": 0.1}),
    ]
    n, old = tf_keras.layers, {"recurrent_activation": "hard_sigmoid"}
    gru = n.GRU(2, return_sequences=True, reset_after=False, **old)
    original = networks.chain(tf_keras, (6,), n.Embedding(5, 3), gru, n.LSTM(2, **old), n.ReLU(0.1))
    assert_same_as(original, json.dumps({"class_name": "Sequential", "config": layers, "keras_version": "2.1.2"}), True)


def test_tensorflow_1_14_graph_with_operation_layers():
    text = graph(
        node(layer("BatchNormalizationV1", axis=[2], fused=None), "a", [["x", 0, 0, {}]]),
        node(layer("TensorFlowOpLayer", node_def={"op": "Sub"}, constants={"0": 2.0}), "b", [["a", 0, 0, {}]]),
        node(layer("TensorFlowOpLayer", node_def={"op": "Mul"}, constants={}), "c", [["b", 0, 0], ["x", 0, 0]]),
        node(layer("Attention", causal=True), "d", [["c", 0, 0, {}], ["x", 0, 0, {}]]),
        shape=(4, 3),
        version="2.2.4-tf",
    )
    n, x = tf_keras.layers, tf_keras.Input((4, 3))
    y = n.Attention()([(2 - n.BatchNormalization()(x)) * x, x], use_causal_mask=True)
    assert_same_as(tf_keras.Model(x, y), text.replace('"Functional"', '"Model"'))


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_cudnn_weights_run_on_a_cpu(kind, gates):
    random = np.random.default_rng(0)
    arrays = [np.float32(random.normal(size=shape)) for shape in [(3, 2 * gates), (2, 2 * gates), 4 * gates]]
    original = networks.chain(tf_keras, (5, 3), getattr(tf_keras.layers, kind)(2))
    original.set_weights(preprocess_weights_for_loading(original.layers[0], arrays))
    architecture = parse(sequential(layer(f"CuDNN{kind}", units=2), shape=(5, 3), version="2.2.4"))
    model, flat = build(architecture), join(arrays)
    for _ in range(2):
        flat_weights.load(model, flat)
        assert_close(predict(model, rows(architecture)), predict(original, rows(architecture)))
        flat = flat_weights.dump(model)


@pytest.mark.slow
@pytest.mark.skipif(not FIXTURES.exists(), reason="the tables written by MADlib are not beside this checkout")
def test_architectures_written_by_madlib():
    texts = set(re.findall(r"""'(\{"class_name.*?)'""", FIXTURES.read_text()))
    assert len(texts) == 6
    for text in texts:
        assert_same_as(tf_keras.models.model_from_json(text), text)


def test_wrong_length_of_weights_gives_both_lengths():
    with pytest.raises(UserError, match="do not match") as caught:
        flat_weights.load(build(parse(sequential(layer("Dense", units=2)))), bytes(39))
    assert caught.value.detail == "Expected 40 bytes for 10 weights, but found 39 bytes."


def test_normalization_follows_weights_set_by_keras():
    model = build(parse(sequential(layer("Normalization"), shape=(1,))))
    model.set_weights([np.array([1.0]), np.array([4.0]), np.array(1)])
    assert_close(predict(model, [np.float32([[5]])]), [[[2]]])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("network", [networks.removed_layers, networks.tensorflow_functions, networks.masked_attention])
def test_model_with_legacy_layers_survives_a_keras_file(network, tmp_path):
    architecture = parse(network(tf_keras).to_json())
    model, inputs = build(architecture), rows(architecture, network in networks.TAKE_CODES)
    model.save(tmp_path / "model.keras")
    assert_close(predict(keras.saving.load_model(tmp_path / "model.keras"), inputs), predict(model, inputs))


def test_every_allowed_name_exists():
    missing = [name for name in allowed.LAYERS if not hasattr(keras.layers, name) and not hasattr(legacy, name)]
    assert set(missing) == {"ThresholdedReLU", *allowed.OWN}
    modules = {f"src.{module}": names for module, names in allowed.OPS.items()} | {
        "activations": allowed.ACTIVATIONS,
        "initializers": allowed.INITIALIZERS,
        "regularizers": allowed.REGULARIZERS,
        "constraints": allowed.CONSTRAINTS,
    }
    assert all(callable(attrgetter(f"{module}.{name}")(keras)) for module in modules for name in modules[module])
    assert all(callable(attrgetter(name)(tf)) for name in {*allowed.TENSORFLOW_FUNCTIONS, *allowed.GRAPH_OPS.values()})


@pytest.mark.slow
def test_initial_weights_depend_only_on_the_seed():
    architecture = parse(networks.bidirectional(keras).to_json())

    def weights(seed):
        keras.utils.set_random_seed(seed)
        return flat_weights.dump(build(architecture))

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_other_input_shapes_reach_nested_models(k):
    inner = networks.chain(k, (4,), k.layers.BatchNormalization(), k.layers.Dense(2))
    x = k.Input((4,))
    for outer in (k.Model(x, inner(x)), k.Sequential([inner])):
        model = build(parse(outer.to_json()).with_input_shapes([(7,)]))
        assert model(tf.ones((3, 7))).shape == (3, 2)
        assert model.count_params() == 4 * 7 + 8 * 2


def test_dropout_recorded_by_early_keras_3_works_in_training():
    model = build(parse(graph(node(layer("Dropout", rate=0.5), "y", call(tensor("x"), training=False)))))
    assert np.count_nonzero(model(tf.ones((100, 4)), training=True)) < 300


def test_output_activations_are_found_behind_other_layers():
    n, x = keras.layers, keras.Input((2, 4))
    ends = {
        "softmax": networks.chain(keras, (2, 4), n.Dense(2), n.Softmax(), n.Dropout(0.1))(x),
        "sigmoid": networks.chain(keras, (2, 2), n.Flatten(), n.Activation("linear"))(n.Dense(2, "sigmoid")(x)),
        "relu": n.Reshape((8,))(n.ReLU()(x)),
        "tanh": n.TimeDistributed(n.Dense(1, "tanh"))(x),
        "linear": n.Dense(1)(n.Activation("softmax")(x)),
        "log_softmax": keras.ops.log_softmax(x),
    }
    model = build(parse(keras.Model(x, list(ends.values())).to_json()))
    assert [last_activation(output) for output in model.outputs] == list(ends)


@pytest.mark.parametrize(
    ("entry", "told"),
    [
        (layer("Conv2D", filters=1, kernel_size=3, name="c"), "ndim"),
        (layer("Dense", units=1, colour="red", name="c"), "colour"),
        (layer("Reshape", target_shape=[5], name="c"), "size"),
        (layer("TFOpLambda", function="linalg.matmul", name="c"), "argument"),
    ],
)
def test_keras_failure_is_one_clean_sentence(entry, told):
    with pytest.raises(UserError, match=r'^layer "c" of the architecture cannot be built$') as caught:
        build(parse(sequential(entry)))
    assert told in caught.value.detail
    assert caught.value.detail.isprintable()


@pytest.mark.parametrize(
    "entry",
    [
        layer("Conv1D", filters=10**4, kernel_size=10**5, padding="same"),
        layer("MultiHeadAttention", num_heads=10**5, key_dim=10**5),
        layer("UpSampling1D", size=10**9),
    ],
    ids=lambda entry: entry["class_name"],
)
def test_sizes_known_only_from_shapes_are_refused_before_allocation(entry):
    tensors = [tensor("x")] * (2 if "Attention" in entry["class_name"] else 1)
    with pytest.raises(UserError, match="250,000,000") as caught:
        build(parse(graph(node(entry, "y", call(*tensors)), shape=(4, 4))))
    assert caught.value.sqlstate == program_limit_exceeded


def test_model_with_no_onnx_form_gives_none_in_silence(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    always_on = node(layer("Dropout", rate=0.5), "y", call(tensor("x"), training=True))
    x = keras.Input((4,))
    models = [build(parse(graph(always_on))), keras.Model(x, keras.layers.Lambda(tf.math.lgamma, (4,))(x))]
    capfd.readouterr()
    assert [to_onnx(model, [np.ones((8, 4))]) for model in models] == [None, None]
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_a_hidden_output_leaves_the_weights_in_their_order():
    a, b = keras.Input((4,)), keras.Input((4,))
    shared, *own = (keras.layers.Dense(4) for _ in range(5))
    deep = own[1](shared(own[0](a)))
    output = keras.layers.Add()([own[2](deep), shared(own[3](b))])
    architecture = parse(keras.Model([a, b], output).to_json())
    plain, extended = build(architecture), build(with_hidden(architecture))

    randomise(plain)
    extended.set_weights(plain.get_weights())

    hidden = keras.Model(plain.inputs, plain.get_layer(own[1].name).output)
    hidden.keras_2, inputs = False, rows(architecture)
    assert_close(predict(extended, inputs), predict(plain, inputs) + predict(hidden, inputs))
