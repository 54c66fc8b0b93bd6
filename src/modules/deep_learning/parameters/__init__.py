"""MADlib's `compile_params` and `fit_params` strings, which are parsed and never evaluated."""

from .compile_params import CompileParams, Function, Optimizer, parse_compile_params
from .fit_params import EarlyStopping, FitParams, TensorBoard, parse_fit_params

__all__ = [
    "CompileParams",
    "EarlyStopping",
    "FitParams",
    "Function",
    "Optimizer",
    "TensorBoard",
    "parse_compile_params",
    "parse_fit_params",
]
