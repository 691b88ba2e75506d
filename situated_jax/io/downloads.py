"""Cached downloads of public data."""

import sys
from pathlib import Path

import pooch

from situated_jax.errors import InputError


def fetch_file(url: str, checksum: str | None, hint: str) -> Path:
    """Downloads a file into the user's cache, unless an intact copy is there.

    Args:
      url: The file's address.
      checksum: Such as "md5:…", or None to accept any content.
      hint: Appended to the error message: what the user can do instead.

    Returns:
      The path of the cached file.
    """
    name = url.rpartition("/")[2]
    cache_directory = pooch.os_cache("situated_jax")
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**20)
    try:
        return Path(pooch.retrieve(url, checksum, name, cache_directory, downloader=downloader))
    except OSError as error:  # first, as some errors of `requests` are also ValueErrors
        message = f"the download failed ({_format_root_cause(error)})"
    except ValueError:
        message = "the download has the wrong checksum"
    raise InputError(f"{url}: {message}; {hint}")


def _format_root_cause(error: BaseException) -> str:
    """Returns the innermost message, such as "Connection refused"."""
    while inner_error := error.__cause__ or error.__context__:
        error = inner_error
    message = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return message.partition(" for url")[0].partition("\n")[0]
