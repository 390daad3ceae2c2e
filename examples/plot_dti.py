"""
Multiple sclerosis and a tract of the brain
===========================================

Where along the corpus callosum does multiple sclerosis lower the fractional anisotropy?
Patients were scanned up to eight times, so their scans are not independent.

The MRI/DTI data were collected at Johns Hopkins University and the Kennedy-Krieger
Institute. They come from the R package refund.
"""

import matplotlib.pyplot as plt

from skfda_nrrr import FunctionOnFunctionRegression, plotting, tables
from skfda_nrrr.datasets import fetch_dti

# %%
# Such data usually arrive as a long table, with a row for each measurement.
dti = fetch_dti()
table = tables.to_long(dti.data).dropna().join(dti.frame, on="sample")
table = table.rename(columns={"point": "position", "value": "anisotropy"})
table[["subject", "visit", "case", "sex", "position", "anisotropy"]].head()

# %%
# A scan is one subject's visit. The scalars are put in the order of the curves.
keys = ["subject", "visit"]
profiles = tables.from_long(table, sample=keys, point="position", value="anisotropy")
scans = table.groupby(keys).first().loc[list(profiles.sample_names)].reset_index()

model = FunctionOnFunctionRegression()
model.fit(scans[["case", "sex"]], profiles, groups=scans["subject"])
model.summary()

# %%
# Patients have a lower anisotropy along nearly the whole tract. Sex shows no effect.
plotting.plot_effects(model, simultaneous=True)
plt.show()
