"""Send joblib's jobs to an existing Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from tercet.errors import TercetError


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Within the block, jobs run on the workers of the scheduler at `address`, if one is given."""
    if address is None:
        yield
        return
    import joblib

    try:
        import distributed
    except ImportError as error:
        raise TercetError(
            "--scheduler needs Dask; install tercet's dask extra, or: pip install distributed"
        ) from error
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise TercetError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client, joblib.parallel_config(backend="dask"):
        yield
