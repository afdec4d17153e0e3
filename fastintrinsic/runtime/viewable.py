"""The base of results that plot themselves and show themselves in a notebook."""

from typing import Any


class Viewable:
    """Its methods are the one place where a lower layer reaches up to `fastintrinsic.report`, when called."""

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw one kind of plot on a matplotlib ``ax``, by default of a new figure, and return that ``ax``.

        The kinds of each result and their options are in docs/reports.md. The default is the first.
        """
        from fastintrinsic.report.views import plot

        return plot(self, kind, ax, options)

    def _repr_html_(self) -> str:
        from fastintrinsic.report.views import notebook_html

        return notebook_html(self)
