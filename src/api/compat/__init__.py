"""Apache MADlib's deep learning functions, as a second face of the engine behind `fit`."""

from .architectures import delete_keras_model, load_keras_model
from .automl import madlib_keras_automl
from .custom_functions import delete_custom_function, load_custom_function, load_top_k_accuracy_function
from .evaluate import madlib_keras_evaluate
from .fit import madlib_keras_fit
from .fit_multiple import madlib_keras_fit_multiple_model
from .help import help
from .importing import import_madlib_model
from .predict import madlib_keras_predict, madlib_keras_predict_byom
from .preprocessors import training_preprocessor_dl, validation_preprocessor_dl
from .selection import generate_model_configs, hyperband_schedule, load_model_selection_table
from .train_test_split import train_test_split

__all__ = [
    "delete_custom_function",
    "delete_keras_model",
    "generate_model_configs",
    "help",
    "hyperband_schedule",
    "import_madlib_model",
    "load_custom_function",
    "load_keras_model",
    "load_model_selection_table",
    "load_top_k_accuracy_function",
    "madlib_keras_automl",
    "madlib_keras_evaluate",
    "madlib_keras_fit",
    "madlib_keras_fit_multiple_model",
    "madlib_keras_predict",
    "madlib_keras_predict_byom",
    "train_test_split",
    "training_preprocessor_dl",
    "validation_preprocessor_dl",
]
