import gc

import jax
import matplotlib
from hypothesis import settings

# Tracing makes many small objects, and frequent searches for garbage among them are slow.
gc.set_threshold(200_000, 20, 20)
matplotlib.use("Agg")
# Silent broadcasting of [n] against [n, 1] is the classic regression bug: make it loud.
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
