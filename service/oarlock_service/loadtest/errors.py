"""The one error of the load tester."""

from oarlock import OarlockError


class LoadTestError(OarlockError):
    """The test cannot be run: a mistake in its options or workload, or a server out of reach."""
