import jax
import matplotlib
from hypothesis import settings

matplotlib.use("Agg")
# Silent broadcasting of [n] against [n, 1] is the classic regression bug: make it loud.
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
