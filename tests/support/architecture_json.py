"""Writes architecture JSON by hand."""

import json


def layer(kind, /, **config):
    return {"class_name": kind, "config": config}


def sequential(*layers, shape=(4,), version=None):
    first = [] if shape is None else [layer("InputLayer", batch_shape=[None, *shape])]
    return json.dumps(layer("Sequential", layers=[*first, *layers]) | ({"keras_version": version} if version else {}))


def node(entry, name, *calls):
    """Makes a layer part of a graph."""
    return entry | {"name": name, "config": entry["config"] | {"name": name}, "inbound_nodes": list(calls)}


def graph(*nodes, shape=(4,), version=None):
    """A model from the input "x" to the last node."""
    layers = [node(layer("InputLayer", batch_shape=[None, *shape]), "x"), *nodes]
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [[nodes[-1]["name"], 0, 0]]}
    return json.dumps(layer("Functional", layers=layers, **ends) | ({"keras_version": version} if version else {}))


def tensor(name):
    return layer("__keras_tensor__", shape=[None, 4], dtype="float32", keras_history=[name, 0, 0])


def call(*args, **kwargs):
    return {"args": list(args), "kwargs": kwargs}
