import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgfit.errors import UserError
from pgfit.modules.deep_learning.parameters import Optimizer, parse_compile_params, parse_fit_params
from pgfit.ports.postgres.bridge.names import TableName
from pgfit.ports.postgres.bridge.sql import name
from pgfit.ports.postgres.madlib.variables import split

seeded = settings(derandomize=True, deadline=None, max_examples=300)
blanks = st.sampled_from(["", " ", "\n  ", "\t"])
WORDS = "loss optimizer metrics loss_weights epochs class_weight callbacks shuffle Adam SGD lr mse AUC EarlyStopping"
PIECES = [
    *WORDS.split(),
    *"=,()[]{}:'\"-.*#\\\n ",
    "TensorBoard",
    "log_dir",
    "monitor",
    "1",
    "1e999",
    "0.5",
    "None",
    "True",
]


def test_a_published_string():
    parsed = parse_compile_params(
        " loss='categorical_crossentropy', optimizer='rmsprop(lr=0.0001, decay=1e-6)', metrics=['accuracy'] "
    )

    assert parsed.optimizer == Optimizer("RMSprop", {"learning_rate": 0.0001, "decay": 1e-6})
    assert [(f.written, f.builtin) for f in parsed.functions] == [
        ("categorical_crossentropy", "CategoricalCrossentropy"),
        ("accuracy", "Accuracy"),
    ]


@seeded
@given(st.data(), st.floats(0, 10), st.booleans())
def test_case_quotes_blanks_and_order_do_not_matter(data, rate, nesterov):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    def quoted(text):
        return pick("{}", "'{}'", '"{}"').format(text)

    optimizer = (
        f"{pick('SGD', 'sgd', 'Sgd')}({pick('lr', 'learning_rate')}={rate!r},{data.draw(blanks)}nesterov={nesterov})"
    )
    items = [
        (pick("optimizer", "OPTIMIZER"), quoted(optimizer)),
        ("loss", quoted(pick("mse", "MSE", "mean_squared_error", "MeanSquaredError()"))),
        ("metrics", pick("[{}]", "({},)", "{}").format(quoted("mae"))),
    ]
    written = [data.draw(blanks).join(["", key, "=", value, ""]) for key, value in data.draw(st.permutations(items))]

    parsed = parse_compile_params(",".join(written) + pick("", ","))

    assert parsed.optimizer == Optimizer("SGD", {"learning_rate": rate, "nesterov": nesterov})
    assert [function.builtin for function in parsed.functions] == ["MeanSquaredError", "MeanAbsoluteError"]


values = st.recursive(
    st.sampled_from([*WORDS.split(), "1", "-1", "0.5", "1e999", "None", "True", "''", "'[1'", "'/a'"]),
    lambda inner: (
        st.builds("[{}]".format, inner)
        | st.builds("{{{}: {}}}".format, inner, inner)
        | st.builds(
            "{}({}={})".format, st.sampled_from(WORDS.split()), st.sampled_from(["lr", "monitor", "mode"]), inner
        )
    ),
)


@seeded
@given(
    st.text()
    | st.lists(st.sampled_from(PIECES)).map("".join)
    | st.builds("{}={}".format, st.sampled_from(WORDS.split()), values)
)
def test_any_text_parses_or_is_refused_with_our_own_error(text):
    for parse in (parse_compile_params, parse_fit_params):
        with contextlib.suppress(UserError):
            assert parse(text) == parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "loss=open('{}', 'w').name",
        "loss=mse) or open('{}', 'w'",
        "optimizer=SGD(lr=len(open('{}', 'w').name))",
        "loss=" + "[" * 10**4,
    ],
)
def test_nothing_is_evaluated(text, tmp_path):
    with pytest.raises(UserError):
        parse_compile_params(text.format(tmp_path / "made"))

    assert not (tmp_path / "made").exists()


identifiers = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=15)


@seeded
@given(identifiers, identifiers)
def test_a_quoted_table_name_reads_back(schema, table):
    assert TableName.parse(name(schema, table).text) == TableName(schema, table)


@seeded
@given(st.lists(identifiers, min_size=1))
def test_a_list_of_variables_splits_only_between_them(names):
    items = [f"f({name(own).text}, ARRAY[1, 2], ',')" for own in names]

    assert split(" , ".join(items)) == items
