"""All that we import from Hydra's private modules, which is why its version is bounded."""

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository, IConfigRepository
from hydra._internal.core_plugins.basic_sweeper import BasicSweeperConf
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser

__all__ = [
    "BasicSweeperConf",
    "Callbacks",
    "ConfigLoaderImpl",
    "ConfigRepository",
    "Hydra",
    "IConfigRepository",
    "create_config_search_path",
    "get_args_parser",
]
