"""The one way in which the Python package says that something is deprecated."""

from ingot._caller import nearest_users_line, warn_at_users_line

_told: set[tuple[str, str, int]] = set()


def warn_deprecated(what: str, *, since: str, instead: str) -> None:
    """Raises a FutureWarning at the user's line, once for each line."""
    # Python forgets which warnings it has shown whenever a library touches the filters, as exporting does.
    occasion = (what, *nearest_users_line())
    if occasion not in _told:
        message = f"{what} is deprecated since Ingot {since}; use {instead}"
        warn_at_users_line(message, FutureWarning)
        _told.add(occasion)
