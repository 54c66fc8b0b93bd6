"""What `parse` tells about an architecture, and what it refuses."""

import json
import pickle
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgfit.errors import UserError, feature_not_supported, program_limit_exceeded
from pgfit.modules.deep_learning.architecture import parse
from pgfit.modules.features.encoders.base import InputSpec
from support.architecture_json import call, graph, layer, node, sequential, tensor

DENSE = layer("Dense", units=3)
EMBEDDING = layer("Embedding", input_dim=9, output_dim=2)
LAMBDA = layer("Lambda", function=layer("__lambda__", code="AAAA"))


def function(name, module):
    return {"class_name": "function", "config": name, "module": module, "registered_name": name}


def refusal(text):
    with pytest.raises(UserError) as caught:
        parse(text)
    return caught.value


def test_parsing_imports_neither_keras_nor_tensorflow():
    script = "import sys, pgfit.modules.deep_learning.architecture; print({'keras', 'tensorflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_architecture_describes_its_network_and_survives_pickling():
    inner = layer("Sequential", layers=[layer("MaxPooling1D"), layer("Bidirectional", layer=layer("GRU", units=5))])
    text = sequential(inner, DENSE, shape=(None, 2))
    architecture = pickle.loads(pickle.dumps(parse(text)))
    assert architecture == parse(text)
    assert architecture.text == text
    assert architecture.inputs == (InputSpec("input", (None, 2), False),)
    assert architecture.units == (5, 3)
    assert architecture.convolutional
    assert parse(sequential(layer("RandomRotation", factor=0.1))).convolutional
    assert not parse(sequential(DENSE)).convolutional


@pytest.mark.parametrize(
    ("layers", "raw"),
    [
        ([EMBEDDING], True),
        ([layer("Flatten"), layer("Sequential", layers=[layer("TimeDistributed", layer=EMBEDDING)])], True),
        ([layer("RandomFlip"), layer("Rescaling", scale=0.1)], True),
        ([layer("Masking"), DENSE], True),
        ([layer("Normalization", mean=1.0, variance=2.0)], True),
        ([layer("Normalization", mean=None)], False),
        ([DENSE, layer("Rescaling", scale=0.1)], False),
    ],
)
def test_input_is_raw_when_a_layer_needs_its_stored_values(layers, raw):
    assert parse(sequential(*layers)).inputs[0].raw is raw


def test_sequential_without_a_shape_takes_one_later():
    architecture = parse(sequential(DENSE, shape=None))
    assert architecture.inputs[0].shape is None
    assert parse(architecture.with_input_shapes([(7,)]).text).inputs[0].shape == (7,)
    with pytest.raises(UserError, match="number of inputs"):
        architecture.with_input_shapes([(7,), (2,)])


@pytest.mark.parametrize(
    "entry",
    [
        LAMBDA,
        layer("TimeDistributed", layer=LAMBDA),
        layer("Bidirectional", layer=layer("LSTM", units=1), backward_layer=LAMBDA),
        layer("RNN", cell=layer("StackedRNNCells", cells=[LAMBDA])),
        layer("Sequential", layers=[layer("Sequential", layers=[LAMBDA])]),
        layer("Dense", units=1, activation=LAMBDA),
        layer("Dense", units=1, anything=[{"deep": LAMBDA}]),
        layer("Dense", units=1, activation="print"),
        layer("Dense", units=1, activation=function("getcwd", "os")),
        layer("Dense", units=1, activation=function("relu", "mine")),
        layer("Dense", units=1, activation=function("get_file", "keras.utils")),
        layer("Dense", units=1, kernel_initializer=function("get_file", "keras.utils")),
        layer("Dense", units=1, kernel_initializer=layer("Constant", value=layer("__lambda__", value="AAAA"))),
        layer("Dense", units=1, kernel_regularizer="Lambda"),
        layer("Dense", units=1, dtype=layer("DTypePolicyMap", policy_map={})),
        layer("Dense", units=1, dtype="int8_from_float32"),
        DENSE | {"module": "mine.layers"},
        DENSE | {"module": "keras_mine"},
        DENSE | {"registered_name": "Custom>Dense"},
        layer("TFSMLayer", filepath="model"),
        layer("StringLookup", vocabulary="words.txt"),
        layer("IntegerLookup", vocabulary="codes.txt"),
        layer("TorchModuleWrapper", module="AAAA"),
        layer("TFOpLambda", function="io.read_file"),
        layer("TensorFlowOpLayer", node_def={"op": "ReadFile"}),
        layer("Map") | {"module": "keras.src.ops.core"},
        layer("LSTM", units=1, stateful=True),
    ],
    ids=lambda entry: entry["class_name"],
)
def test_whatever_is_not_listed_is_refused_at_any_depth(entry):
    for text in (sequential(entry), graph(node(entry, "y", call(tensor("x"))))):
        assert refusal(text).sqlstate == feature_not_supported


def test_call_arguments_are_checked_too():
    for arguments in (call(tensor("x"), mask=LAMBDA), [["x", 0, 0, {"mask": LAMBDA}]]):
        assert refusal(graph(node(DENSE, "y", arguments))).sqlstate == feature_not_supported


def test_compile_and_build_configurations_are_not_read():
    extra = {"compile_config": {"loss": function("getcwd", "os")}, "build_config": {"other": LAMBDA}}
    assert parse(json.dumps(json.loads(sequential(DENSE | extra)) | extra)).network == parse(sequential(DENSE)).network


def test_misspelt_class_gets_a_suggestion():
    assert refusal(sequential(layer("Dens", units=1))).hint == 'Perhaps you meant "Dense".'


def doubling(depth):
    entry = DENSE
    for _ in range(depth):
        calls = [call(tensor("x")), *(call(layer("__keras_tensor__", keras_history=["y", n, 0])) for n in range(9))]
        entry = json.loads(graph(node(entry, "y", *calls)))
    return json.dumps(entry)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("[" * 10_000 + "]" * 10_000, "64 levels"),
        ("[" * 100 + "]" * 100, "64 levels"),
        (sequential(layer("Dense", units=10**9)), '250,000,000 for "units"'),
        (sequential(*[layer("Dense", units=10_000)] * 4), "250,000,000 weights"),
        (sequential(layer("Embedding", input_dim=10**6, output_dim=300)), "250,000,000 weights"),
        (sequential(layer("LSTM", units=10_000)), "250,000,000 weights"),
        (sequential(DENSE, shape=(10**5, 10**5)), "250,000,000 values"),
        (sequential(*[DENSE] * 10_001), "10,000 layers"),
        (doubling(12), "10,000 layers"),
    ],
    ids=range(9),
)
def test_absurd_sizes_are_refused_with_the_limit(text, limit):
    error = refusal(text)
    assert error.sqlstate == program_limit_exceeded
    assert limit in error.message


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("{", "not valid JSON"),
        ('{"a": 1}', '"class_name"'),
        (sequential(), "no layers"),
        (sequential(layer("Dense", units="3")), 'an integer as "units"'),
        (graph(node(DENSE, "y", call(tensor("lost")))), '"lost" that does not exist'),
        (graph(node(DENSE, "a", call(tensor("b"))), node(DENSE, "b", call(tensor("a")))), "its own output"),
    ],
    ids=range(6),
)
def test_malformed_json_says_what_is_wrong(text, told):
    error = refusal(text)
    assert told in error.message + error.detail


SEEDS = [
    json.dumps({"class_name": "Sequential", "config": [layer("Dense", units=2, batch_input_shape=[None, 2])]}),
    sequential(
        layer("Embedding", input_dim=3, output_dim=2, dtype=layer("DTypePolicy", name="float32")),
        layer("Bidirectional", layer=layer("GRU", units=2, activation=function("tanh", "builtins"))),
        layer("BatchNormalization", axis=[1], gamma_regularizer=layer("L2", l2=0.1)) | {"shared_object_id": 1},
    ),
    graph(
        node(layer("GetItem") | {"module": "keras.src.ops.numpy"}, "a", call(tensor("x"), layer("__slice__"))),
        node(json.loads(sequential(DENSE)), "b", call(tensor("a"), mask=layer("__numpy__", value=[1], dtype="bool"))),
    ),
    graph(
        node(layer("TFOpLambda", function="math.add"), "a", ["_CONSTANT_VALUE", -1, 2.0, {"y": ["x", 0, 0]}]),
        node(layer("TensorFlowOpLayer", node_def={"op": "Mul"}, constants={"1": 2}), "b", [["a", 0, 0, {}]]),
        node(layer("Attention", causal=True), "c", [["a", 0, 0, {}], ["b", 0, 0, {}]]),
        version="2.10.0",
    ),
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


PIECES = [parent[key] for seed in SEEDS for parent, key in places(json.loads(seed))]
ODD = st.sampled_from([None, True, -1, 0, 2**70, 1.5, float("nan"), "", "\0\ud800", [], {}, [[]], [None] * 3])


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(SEEDS), st.data())
def test_damaged_json_raises_nothing_but_a_printable_user_error(seed, data):
    document = json.loads(seed)
    for _ in range(data.draw(st.integers(1, 2))):
        parent, key = data.draw(st.sampled_from(list(places(document))))
        if data.draw(st.integers(0, 4)) == 0:
            del parent[key]
        else:
            parent[key] = json.loads(json.dumps(data.draw(ODD | st.sampled_from(PIECES))))
    try:
        architecture = parse(json.dumps(document))
        told = repr(architecture.with_input_shapes([(3,)] * len(architecture.inputs)))
    except UserError as error:
        told = error.message + error.detail + error.hint
    assert b"\0" not in told.encode()
