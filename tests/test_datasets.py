import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy.integrate import simpson

from skfda_nrrr import datasets
from skfda_nrrr.datasets import _files, fetch_adelaide, make_nested_regression


def test_the_simulation_follows_its_truth():
    X, y, truth = make_nested_regression(
        50, n_predictors=4, n_responses=5, n_points=201, random_state=0
    )
    t = X.grid_points[0]
    coef = truth.coef((t, t[::20]), grid=True).reshape(5, 4, 201, 11)
    signal = simpson(np.einsum("nsl,klst->nstk", X.data_matrix, coef), x=t, axis=1)
    np.testing.assert_allclose(signal, truth.signal.data_matrix[:, ::20], atol=1e-5)
    np.testing.assert_allclose(
        np.tensordot(truth.y_loadings @ truth.y_loadings.T, coef, 1), coef, atol=1e-10
    )
    assert (y - truth.signal).data_matrix.std() == pytest.approx(signal.std(), rel=0.25)


@pytest.mark.parametrize(("structure", "far"), [("ar", 0.125), ("compound", 0.5)])
def test_the_simulations_correlation(structure, far):
    X = make_nested_regression(
        5000, structure=structure, n_points=None, random_state=0
    )[0]
    np.testing.assert_allclose(
        np.corrcoef(X.coefficients.T)[0, [1, 3]], [0.5, far], atol=0.05
    )


@pytest.mark.usefixtures("data_folder")
@pytest.mark.slow
def test_adelaide_stations_and_centring():
    raw, both = fetch_adelaide("airport", center=False), fetch_adelaide("both")
    assert raw.target.coordinate_names[::6] == ("Monday", "Sunday")
    assert raw.dates[0].day_name() == "Sunday"
    assert both.data.data_matrix.shape == (508, 48, 14)
    assert both.data.coordinate_names[7] == "Monday (airport)"
    centred = raw.data.data_matrix - raw.data.data_matrix.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(both.data.data_matrix[..., 7:], centred)
    np.testing.assert_allclose(both.target.data_matrix.mean(axis=1), 0, atol=1e-9)
    weekly = raw.target.data_matrix.mean(axis=(0, 1))
    assert weekly[:5].min() > weekly[5:].max()


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Point the download at a folder that is served on loopback."""
    servers = []

    def start(folder):
        handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
        servers.append(HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[0].serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{servers[0].server_port}/{{name}}"
        monkeypatch.setattr(_files, "_URL", address)
        monkeypatch.setenv("SKFDA_NRRR_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        return servers[0]

    yield start
    servers[0].shutdown()
    servers[0].server_close()


@pytest.mark.slow
def test_a_download_is_kept_for_offline_use(data_folder, serve, tmp_path):
    server = serve(data_folder / "fds")
    first = fetch_adelaide().target
    server.shutdown()
    server.server_close()
    assert len(list((tmp_path / "cache" / "fds").iterdir())) == 14
    assert fetch_adelaide().target.equals(first)
    (usual := tmp_path / "usual").touch()
    for file in (tmp_path / "cache" / "fds").iterdir():
        assert file.stat().st_mode & 0o044 >= usual.stat().st_mode & 0o044


@pytest.mark.slow
def test_a_download_is_tried_again(data_folder, serve, monkeypatch):
    failures, answer = [503], SimpleHTTPRequestHandler.do_GET
    monkeypatch.setattr(
        SimpleHTTPRequestHandler,
        "do_GET",
        lambda self: self.send_error(failures.pop()) if failures else answer(self),
    )
    serve(data_folder / "fds")
    assert len(fetch_adelaide().target) == 508
    assert not failures


@pytest.mark.parametrize("corrupt", [False, True])
@pytest.mark.slow
def test_a_failed_download_says_where_to_put_the_files(serve, tmp_path, corrupt):
    if corrupt:
        (tmp_path / "mondaytempkent.rda").write_text("not the data")
    serve(tmp_path)
    with pytest.raises(OSError, match=r"put them in .*cache.fds"):
        fetch_adelaide()


@pytest.mark.parametrize(
    ("fetch", "n_samples", "predictors", "response"),
    [
        (datasets.fetch_air_quality, 355, 6, "NO2"),
        (datasets.fetch_ocean, 116, 4, "salinity"),
        (datasets.fetch_dti, 382, 1, "rcst"),
        (datasets.fetch_weather, 35, 1, "log precipitation"),
    ],
)
def test_each_real_data_set_comes_with_its_credit(
    data_folder, fetch, n_samples, predictors, response
):
    X, y = fetch(return_X_y=True)
    assert (len(X), X.dim_codomain, y.coordinate_names) == (
        n_samples,
        predictors,
        (response,),
    )
    assert "R package" in fetch().DESCR


def test_mortality_has_gaps_where_nobody_died(data_folder):
    women, men = (sex.data_matrix for sex in datasets.fetch_mortality(True))
    assert women.shape == men.shape == (103, 101, 5)
    assert np.isnan(women).any()
    assert not np.isinf([women, men]).any()
    assert (women[-1, 70] < men[-1, 70]).all()
    assert (men[-1, 70] < men[20, 70]).all()


def test_dti_describes_its_subjects(data_folder):
    dti = datasets.fetch_dti()
    subjects = dti.frame.drop_duplicates("subject")
    assert subjects["case"].value_counts().to_dict() == {True: 100, False: 42}
    assert dti.frame["pasat"].isna().sum() == 42
    assert set(subjects["sex"]) == {"male", "female"}
    assert "Johns Hopkins University and the Kennedy-Krieger" in " ".join(
        dti.DESCR.split()
    )


@pytest.mark.parametrize(
    ("fetch", "n_samples", "columns"),
    [
        (datasets.fetch_walking, 600, {"subject", "pace", "speed"}),
        (datasets.fetch_licking, 2120, {"mouse", "session", "trial", "rate", "lick"}),
        (datasets.fetch_growth, 197, {"sex", "weight"}),
    ],
)
def test_each_study_has_a_table_and_its_credit(data_folder, fetch, n_samples, columns):
    study = fetch()
    assert (len(study.data), len(study.target)) == (n_samples, n_samples)
    assert set(study.data) == columns
    assert "package" in study.DESCR
