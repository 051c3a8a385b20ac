"""Models saved in every format version still open, whole."""

import inspect
import io
import pickle
import runpy
from dataclasses import is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone

import sklearn_lld
from sklearn_lld._utils import saving
from sklearn_lld.distribution._stacking.state import StackState

HERE = Path(__file__).parent
RECORD = runpy.run_path(HERE / "record.py")
SAVED = sorted(HERE.glob("v*/*.pkl"))
NEWEST = max(HERE.glob("v*"), key=lambda folder: int(folder.name[1:]))


class PublicUnpickler(pickle.Unpickler):
    """Refuses everything but NumPy and the package's top level."""

    def find_class(self, module, name):
        assert module == "sklearn_lld" or module.split(".")[0] == "numpy", module
        return super().find_class(module, name)


def load(pickled):
    return PublicUnpickler(io.BytesIO(pickled)).load()


def through_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    file.seek(0)
    return joblib.load(file)


@pytest.mark.parametrize("resave", [lambda model: model, through_joblib])
@pytest.mark.parametrize("path", SAVED, ids=lambda path: str(path.relative_to(HERE)))
def test_a_saved_model_gives_its_recorded_outputs(path, resave):
    model = resave(load(path.read_bytes()))
    assert repr(clone(model)) == repr(model)
    with np.load(path.with_suffix(".npz")) as recorded:
        for method in set(recorded) - {"rows"}:
            found = RECORD["call"](model, method, recorded["rows"])
            if found.dtype.kind == "U":
                assert_array_equal(found, recorded[method])
            else:
                assert_allclose(found, recorded[method], rtol=1e-4, atol=1e-6)


def test_the_newest_version_holds_what_a_fit_holds_today():
    assert NEWEST.name == f"v{saving.FORMAT_VERSION}"
    for name, model, *_ in RECORD["cases"]():
        saved = load((NEWEST / f"{name}.pkl").read_bytes())
        assert set(vars(load(pickle.dumps(model)))) == set(vars(saved)), name


def declared_fields(kind):
    """The names of the fields of each dataclass within a type."""
    hints = get_type_hints(kind) if is_dataclass(kind) else {}
    inner = map(declared_fields, [*hints.values(), *get_args(kind)])
    return {frozenset(hints)}.union(*inner) - {frozenset()}


def saved_fields(value):
    """The keys of each dict of named values within plain data."""
    if isinstance(value, list):
        return set().union(*map(saved_fields, value))
    if not isinstance(value, dict):
        return set()
    names = frozenset(key for key in value if isinstance(key, str))
    return ({names} | saved_fields(list(value.values()))) - {frozenset()}


def test_the_newest_version_holds_each_part_of_a_stack_as_it_is_today(monkeypatch):
    monkeypatch.delattr(sklearn_lld.StackingLLDRegressor, "__setstate__")
    stacks = [load(path.read_bytes()) for path in NEWEST.glob("*stack.pkl")]
    found = saved_fields([stack.feature_map_ for stack in stacks])
    assert found == declared_fields(StackState)


PUBLIC = [getattr(sklearn_lld, name) for name in sklearn_lld.__all__]
ESTIMATORS = [cls for cls in PUBLIC if hasattr(cls, "fit")]


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_a_file_from_a_newer_version_is_refused(cls, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT_VERSION", 99)
        pickled = pickle.dumps(cls())
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        load(pickled)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_files_name_no_private_module_and_the_source_can_be_shown(cls):
    assert type(load(pickle.dumps(cls()))) is cls
    assert inspect.getsource(cls).startswith(f"class {cls.__name__}(")


@pytest.mark.parametrize("path", SAVED, ids=lambda path: str(path.relative_to(HERE)))
def test_a_migrated_model_holds_what_a_new_one_does(path):
    new = load((NEWEST / path.name).read_bytes())
    assert set(vars(load(path.read_bytes()))) == set(vars(new))
