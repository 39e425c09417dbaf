"""Reads the config files that people already have into a tenant, and writes a tenant out as one."""

from routerapp.control.importing.applying import ImportReport, import_config
from routerapp.control.importing.document import ConfigError, ParsedConfig
from routerapp.control.importing.exporting import export_config
from routerapp.control.importing.reading import read_config

__all__ = ["ConfigError", "ImportReport", "ParsedConfig", "export_config", "import_config", "read_config"]
