import pytest
from joblib import parallel_config

from sklearn_lld._utils.jobs import run_jobs


@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_bar_counts_every_job_under_any_backend(backend, capsys):
    with parallel_config(backend=backend):
        assert run_jobs(pow, 2, [3, 1, 2], n_jobs=2, verbose=1) == [8, 2, 4]
    assert "3/3" in capsys.readouterr().err


def test_there_is_no_bar_unless_asked_for(capsys):
    assert run_jobs(pow, 2, [3], n_jobs=None, verbose=0) == [8]
    assert not capsys.readouterr().err
