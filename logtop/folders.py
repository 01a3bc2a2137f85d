"""Where the user's own files for logtop live."""

import os

import platformdirs


def config_file() -> str:
    """Gives the path of the user's config.toml, whether or not it exists."""
    return os.path.join(platformdirs.user_config_dir("logtop", appauthor=False), "config.toml")


def data_folder() -> str:
    """Gives the folder in which downloaded databases of places are kept."""
    return platformdirs.user_data_dir("logtop", appauthor=False)


def cache_folder() -> str:
    """Gives the folder for what logtop can make again, such as its compiled code."""
    return platformdirs.user_cache_dir("logtop", appauthor=False)
