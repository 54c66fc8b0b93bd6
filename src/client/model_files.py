"""Reads and writes the files of a model, whose format follows the suffix. Only Keras's formats load TensorFlow."""

import json
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import UserError, feature_not_supported, listing
from ..modules.deep_learning import architecture
from ..modules.deep_learning.stored.kind import TRAINED, network_of, trained_version
from ..modules.deep_learning.training.engine import Keras
from ..modules.exchange.bundle import Bundle, Facts, check_size, member
from ..modules.exchange.description import Description
from ..modules.features.targets.base import only_output
from ..modules.model import Version, Weights, pack_arrays
from ..modules.model.checks import reading

# In a .keras file, a bundle without weights. Keras ignores it.
_KERAS_MEMBER = "model.pgfit"
_ONNX_KEY = "pgfit.encoding"


def read(path: Path, description: Description) -> Bundle:
    """The description is for a Keras model that pgfit did not write."""
    suffix = _suffix(path, "import", (".keras", ".h5", ".hdf5", ".pgfit"))
    check_size(path.stat().st_size)
    if suffix == ".pgfit":
        own = Bundle.unpack(path.read_bytes())
    else:
        with reading(str(path)):
            found = _open_keras(path) if suffix == ".keras" else _open_h5(path)
        if isinstance(found, architecture.Architecture):
            encoding, outputs = description.encoding(found.inputs), keras_service().outputs(found)
            target = description.predicted(only_output(outputs))
            return Bundle(trained_version(found, _weights(path, found), encoding, target), Facts(source=path.name))
        weights = _weights(path, architecture.parse(found.version.parts["architecture"].decode()), exported=True)
        own = replace(found, version=found.version.with_parts({"weights": pack_arrays(weights)}))
    if description != Description():
        raise UserError(f"{path} names its own columns and labels", hint="Leave those arguments out.")
    return own


def read_onnx(path: Path) -> Version:
    import onnx

    data = path.read_bytes()
    with reading(str(path)):
        notes = {note.key: note.value for note in onnx.load_from_string(data).metadata_props}
        return Version({"onnx": data, "encoding": notes[_ONNX_KEY].encode()}, TRAINED)


def writer(path: Path) -> Callable[[Bundle, Path], object]:
    return _WRITERS[_suffix(path, "export", _WRITERS)]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which takes the place of the file only once it is whole."""
    if not path.parent.is_dir():
        raise UserError(f"there is no folder {path.parent}", hint="Create it first.")
    with TemporaryDirectory(dir=path.parent, prefix=".pgfit-") as folder:
        yield (draft := Path(folder, f"draft{path.suffix.lower()}"))
        draft.replace(path)


def keras_service() -> Keras:
    from ..modules.deep_learning.backend.service import KerasService

    return KerasService()


def _suffix(path: Path, verb: str, known: Collection[str]) -> str:
    if path.suffix.lower() not in known:
        raise feature_not_supported(
            f"cannot {verb} {path.name}", hint=f"The format follows the suffix, which is one of {listing(known)}."
        )
    return path.suffix.lower()


def _open_keras(path: Path) -> Bundle | architecture.Architecture:
    with zipfile.ZipFile(path) as archive:
        if _KERAS_MEMBER in archive.namelist():
            return Bundle.unpack(member(archive, _KERAS_MEMBER))
        return _parsed(member(archive, "config.json"), json.loads(member(archive, "metadata.json"))["keras_version"])


def _open_h5(path: Path) -> architecture.Architecture:
    import h5py

    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise UserError(f"{path} holds no architecture", hint="Write it with model.save, not with save_weights.")
        return _parsed(file.attrs["model_config"], file.attrs["keras_version"])


def _parsed(config: str | bytes, written_by: str | bytes) -> architecture.Architecture:
    """These files state Keras's version apart from the JSON."""
    version = written_by.decode() if isinstance(written_by, bytes) else str(written_by)
    return architecture.parse(json.dumps(json.loads(config) | {"keras_version": version}))


def _weights(path: Path, network: architecture.Architecture, *, exported: bool = False) -> Weights:
    from ..modules.deep_learning.backend.keras_files import read_weights

    # Keras goes by the name: it knows suffixes in lower case only, and takes some prefixes for addresses.
    with reading(str(path)), TemporaryDirectory() as folder:
        (link := Path(folder, f"model{path.suffix.lower()}")).symlink_to(path.resolve())
        return read_weights(network, link, exported=exported)


def without(bundle: Bundle, *names: str) -> Bundle:
    return replace(bundle, version=bundle.version.without(*names))


def _check_plain(version: Version) -> None:
    if not version.kind.is_network:
        raise feature_not_supported("this kind of model is more than a network", hint="Export it as .pgfit.")


def _write_keras(bundle: Bundle, path: Path) -> None:
    _check_plain(bundle.version)
    from ..modules.deep_learning.backend.keras_files import keras_model

    keras_model(*network_of(bundle.version)).save(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(_KERAS_MEMBER, without(bundle, "weights", "onnx").pack())


def _write_onnx(bundle: Bundle, path: Path) -> None:
    import onnx

    _check_plain(bundle.version)
    if bundle.version.encoding.shared_parts():
        raise feature_not_supported(
            "the model reads through a pretrained encoder", hint="Export it as .keras or .pgfit."
        )
    if "onnx" not in bundle.version.parts:
        raise feature_not_supported("the model has no ONNX form", hint="Export it as .keras or .pgfit.")
    model = onnx.load_from_string(bundle.version.parts["onnx"])
    model.metadata_props.add(key=_ONNX_KEY, value=bundle.version.parts["encoding"].decode())
    path.write_bytes(model.SerializeToString())


_WRITERS: dict[str, Callable[[Bundle, Path], object]] = {
    ".keras": _write_keras,
    ".onnx": _write_onnx,
    ".pgfit": lambda bundle, path: path.write_bytes(bundle.pack()),
}
