"""Settings that must be in place before SciPy, matplotlib and Hypothesis are used."""

import os

# SciPy reads this once, on import, and scikit-learn's array API dispatch needs it.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"

from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=10)
settings.load_profile("quick")
