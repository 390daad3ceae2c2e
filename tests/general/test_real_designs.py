"""Designs as real files hold them: sorted by a factor, or with irregular visits."""

import numpy as np
import pandas as pd
from skfda.representation import FDataIrregular

from skfda_nrrr import FunctionOnFunctionRegression as General
from skfda_nrrr import datasets

from ..simulated import grid


def test_rows_sorted_by_a_factor_are_predicted_when_held_out(data_folder):
    weather = datasets.fetch_weather()
    model = General().fit(weather.frame[["region"]], weather.data)
    line = model.summary().sections["Fit"]["Held-out error"]
    assert float(line.split("R² = ")[1].rstrip(")")) > 0.5


def test_who_is_seen_when_leaves_no_spikes(data_folder):
    visits = pd.read_csv(data_folder / "studies" / "growth.csv")
    children, days = visits.groupby("child"), visits[["day"]].to_numpy(float)
    starts = np.append(0, children.size().cumsum()[:-1])
    y = FDataIrregular(starts, days, visits[["length_z"]].to_numpy())
    effect = General().fit(children[["male"]].first(), y).effect("male")
    assert np.abs(effect(np.arange(10, 500))).max() < 0.3


def test_loud_points_do_not_smooth_away_what_quiet_ones_show():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 100)
    arm, truth = np.arange(30) % 2, 0.2 * np.sin(40 * t) * (t < 0.3)
    y = np.outer(arm, truth) + np.where(t < 0.3, 0.01, 5) * rng.normal(size=(30, 100))
    effect = General().fit(arm[:, None], grid(y)).effect(0)(t).ravel()
    assert np.abs(effect - truth)[t < 0.3].max() < 0.03
