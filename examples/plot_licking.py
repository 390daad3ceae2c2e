"""
Dopamine and licking
====================

Eight mice got drops of sucrose over several sessions. Does the dopamine signal follow
how fast they lick, and does licking change as they learn?

The data are by Jeong and others, from the R package fastFMM.
"""

import matplotlib.pyplot as plt

from skfda_nrrr import FunctionOnFunctionRegression, plotting
from skfda_nrrr.datasets import fetch_licking

# %%
# Trials lie within sessions, and those within mice. The bands rest on the eight mice.
table, dopamine = fetch_licking(return_X_y=True)
model = FunctionOnFunctionRegression(
    formula="rate + session + (1 + rate | mouse) + (1 | mouse:session)"
).fit(table, dopamine)
plotting.plot_effects(model)
model.terms()

# %%
# The licks are a curve of events. Their contrast is a log odds ratio.
licks = FunctionOnFunctionRegression(formula="session + (1 | mouse)", family="binomial")
licks.fit(table, table["lick"].array)
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plotting.plot_means(licks, "session", values=[1, 6], ax=left)
licks.contrast({"session": 6}, {"session": 1}).plot(ax=right)
plt.show()
