"""The limit on open files, which counts connections too. A process often inherits one of 256 or 1,024."""

from contextlib import suppress

OPEN_FILES = 65_535


def allow_many_open_files(wanted: int = OPEN_FILES) -> None:
    """Raise it as far towards `wanted` as the system allows."""
    with suppress(ImportError, ValueError, OSError):
        import resource  # Windows does not have this module.

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted if hard < 0 else min(wanted, hard)), hard))
