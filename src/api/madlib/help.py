"""What MADlib's functions say when they are called with no argument, or with one."""

from ..common import Call

_PACKED = """Writes output_table, with a row for each buffer: the bytes of every variable, their shapes
and buffer_id. output_table_summary holds the names, the class values and the constant."""
_PREDICTIONS = """Writes output_table with the id, class_name, class_value, prob and, unless pred_type is
'response', rank. A row with a NULL or NaN input gets NULL predictions."""
_PRED_TYPE = "pred_type: 'prob' (default) for all classes, 'response' for the best, n for the best n, or a threshold"
_OBJECT_TABLE = "object_table: the bare name of a table in this schema"
_ARCHITECTURES = "model_arch_table: the table of architectures"
_GRIDS = """model_id_list: the architectures to try
compile_params_grid: a dictionary of lists, such as
  {'loss': ['mse'], 'optimizer_params_list': [{'optimizer': ['Adam', 'SGD'], 'lr': [0.01, 0.1]}]}
  For random draws, [low, high, 'linear'], 'log' or 'log_near_one' may stand for a list
fit_params_grid: likewise, such as {'batch_size': [32, 64], 'epochs': [1]}"""
_SELECTION = """Writes model_selection_table, with mst_key, model_id, compile_params and fit_params, and
model_selection_table_summary, with the names of the architecture table and the object table."""
_MODELS = """Writes model_output_table, with the weights of each mst_key; model_output_table_info, with its
parameters and history; and model_output_table_summary, with the arguments."""

# For each function: what it does, its arguments, and what it writes.
_HELP = {
    "train_test_split": (
        "Divides a table's rows at random into a training set and a test set.",
        """source_table: a table or a view
output_table: the table to create
train_proportion: the share of the rows for training, above 0 and below 1
test_proportion: the share for testing (default: the rest)
grouping_cols: columns, with commas between them; each of their combinations is divided by itself (default: none)
target_cols: the columns to keep beside those (default: all, as does '*')
with_replacement: whether a row can be drawn more than once, even for both sets (default false)
separate_output_tables: whether to write a table for each set (default false)""",
        """Writes output_table, whose last column, split, is 1 for training and 0 for testing;
or output_table_train and output_table_test, without that column.""",
    ),
    "training_preprocessor_dl": (
        "Shuffles a table's rows and packs them into buffers for madlib_keras_fit.",
        """source_table: a table or a view
output_table: the table to create
dependent_varname: a column or expression for each model output; scalars become one-hot classes
independent_varname: a numeric array, number or expression for each model input
buffer_size: rows in a buffer (default: as many as make 300 MB)
normalizing_const: divides every input (default 1)
num_classes: an array of class counts, to leave spare slots
distribution_rules: on Greenplum 'all_segments' (default), 'gpu_segments', or a table of dbid""",
        _PACKED,
    ),
    "validation_preprocessor_dl": (
        "Packs a table for validation or evaluation, with the classes and the constant of a training table.",
        """source_table, output_table, dependent_varname, independent_varname: as for training_preprocessor_dl
training_preprocessor_table: the packed training table
buffer_size, distribution_rules: as for training_preprocessor_dl""",
        _PACKED,
    ),
    "load_keras_model": (
        "Adds a Keras architecture, with or without weights, to a table of architectures.",
        """keras_model_arch_table: the table, which is created if need be
model_arch: the JSON of a model's to_json()
model_weights: all of get_weights(), flattened and joined as float32 (optional)
name, description: free text (optional)""",
        "Adds a row whose model_id is the highest so far plus 1.",
    ),
    "delete_keras_model": (
        "Removes an architecture from a table of architectures.",
        "keras_model_arch_table: the table\nmodel_id: the row to remove",
        "Drops the table with its last row.",
    ),
    "load_custom_function": (
        "Stores a Python function for use as a loss or metric. Only a superuser may call it.",
        f"""{_OBJECT_TABLE}, which is created if need be
object: dill.dumps() of a function of y_true and y_pred, made by the version of Python that pgfit runs
name: what compile_params calls it
description: free text (optional)""",
        "Adds a row of id, name, description and object, which every role can read.",
    ),
    "delete_custom_function": (
        "Removes a custom loss or metric. Only a superuser may call it.",
        f"{_OBJECT_TABLE}\nid or name: the function to remove",
        "Drops the table with its last row.",
    ),
    "load_top_k_accuracy_function": (
        "Stores a metric that counts a row as right if its class is among the best k. Only a superuser may call it.",
        f"{_OBJECT_TABLE}, which is created if need be\nk: 1 or more",
        "Adds the function top_<k>_accuracy, for use as in metrics=['top_3_accuracy'].",
    ),
    "madlib_keras_fit": (
        "Trains a Keras architecture on a packed table.",
        """source_table: the output of training_preprocessor_dl
model: the table to create
model_arch_table, model_id: the architecture, and its starting weights if it has any
compile_params: such as loss='mse', optimizer='Adam(lr=0.01)', metrics=['mae']
fit_params: such as batch_size=32, epochs=1; the epochs repeat each buffer
num_iterations: the number of passes over the buffers
use_gpus: default false
validation_table: the output of validation_preprocessor_dl (optional)
metrics_compute_frequency: measure every so many iterations (default: after the last)
warm_start: go on from the existing model table (default false)
name, description: free text (optional)
object_table: where custom losses and metrics are (optional)""",
        "Writes model, with model_weights and model_arch, and model_summary, with the arguments and the history.",
    ),
    "load_model_selection_table": (
        "Lists every combination of some architectures and parameters, for madlib_keras_fit_multiple_model.",
        f"""{_ARCHITECTURES}
model_selection_table: the table to create
model_id_list: the architectures to try
compile_params_list, fit_params_list: arrays of strings, as madlib_keras_fit takes them
object_table: where custom losses and metrics are (optional)""",
        _SELECTION,
    ),
    "generate_model_configs": (
        "Lists the points of a grid, or random draws, for madlib_keras_fit_multiple_model.",
        f"""{_ARCHITECTURES}
model_selection_table: the table to create, or to add to
{_GRIDS}
search_type: 'grid' (default) or 'random'
num_configs, random_state: for a random search, the number of draws and a seed (optional)
object_table: where custom losses and metrics are (optional)""",
        _SELECTION,
    ),
    "madlib_keras_fit_multiple_model": (
        "Trains every configuration of a selection table. Each model visits the segments in turn.",
        """source_table: the output of training_preprocessor_dl
model_output_table: the table to create
model_selection_table: the output of load_model_selection_table or generate_model_configs
num_iterations, use_gpus, validation_table, metrics_compute_frequency: as for madlib_keras_fit
warm_start: go on with the keys that the existing model_output_table has (default false)
name, description: free text (optional)
use_caching: has no effect, since the buffers are always read once""",
        _MODELS,
    ),
    "hyperband_schedule": (
        "Shows how many configurations Hyperband trains, and for how long.",
        """schedule_table: the table to create
r: the iterations of a bracket's last round
eta: one in so many configurations goes on to the next round (default 3)
skip_last: the rounds to leave out at the end of each bracket (default 0)""",
        "Writes schedule_table with s (the bracket), i (the round), n_i (configurations) and r_i (iterations).",
    ),
    "madlib_keras_automl": (
        "Searches for the architecture and parameters with the lowest loss.",
        f"""source_table: the output of training_preprocessor_dl
model_output_table: the table to create, for every model tried
{_ARCHITECTURES}
model_selection_table: the table to create, for the best configuration
{_GRIDS}
automl_method: 'hyperband' (default) or 'hyperopt'
automl_params: by default 'R=6, eta=3, skip_last=0', or 'num_configs=20, num_iterations=5, algorithm=tpe' (or rand)
random_state: a seed for the draws and the starting weights (optional)
object_table, use_gpus, validation_table, metrics_compute_frequency, name, description: as for madlib_keras_fit
use_caching: has no effect, since the buffers are always read once""",
        _MODELS,
    ),
    "madlib_keras_evaluate": (
        "Measures a trained model on a packed table.",
        """model_table: the output of madlib_keras_fit
test_table: the output of validation_preprocessor_dl
output_table: the table to create
use_gpus: default false
mst_key: which model, if model_table holds several""",
        "Writes output_table with loss, metric, metrics_type and loss_type.",
    ),
    "madlib_keras_predict": (
        "Scores the rows of an unpacked table with a trained model.",
        f"""model_table: the output of madlib_keras_fit
test_table: a table or a view
id_col: the column that identifies a row
independent_varname: a column or expression for each model input
output_table: the table to create
{_PRED_TYPE}
use_gpus: default false
mst_key: which model, if model_table holds several""",
        _PREDICTIONS,
    ),
    "madlib_keras_predict_byom": (
        "Scores the rows of an unpacked table with weights that were trained elsewhere.",
        f"""model_arch_table, model_id: the architecture and its weights
test_table, id_col, independent_varname, output_table: as for madlib_keras_predict
{_PRED_TYPE}
use_gpus: default false
class_values: a row of labels for each output (default: slot numbers)
normalizing_const: divides every input (default 1)
dependent_count: the number of outputs (default 1)""",
        _PREDICTIONS,
    ),
}


def help(call: Call, *, function: str, message: str | None) -> dict[str, str]:
    purpose, arguments, output = _HELP[function]
    name, topic = f"{call.db.schema_name}.{function}", (message or "").strip().lower()
    pointer = f"For its arguments and output: SELECT {name}('usage');"
    if topic in ("usage", "help", "?"):
        listed = "\n".join(f"  {line}" for line in arguments.splitlines())
        return {"text": f"{name}\n\n{purpose}\n\nArguments, in order:\n{listed}\n\n{output}"}
    return {"text": f"There is no such help topic. {pointer}" if topic else f"{name}\n\n{purpose}\n\n{pointer}"}
