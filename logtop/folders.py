"""Where the user's own files for logtop live."""

import os

import platformdirs


def config_file() -> str:
    return os.path.join(platformdirs.user_config_dir("logtop", appauthor=False), "config.toml")


def data_folder() -> str:
    return platformdirs.user_data_dir("logtop", appauthor=False)
