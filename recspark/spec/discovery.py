"""Find the gates, checks, aggregators and kinds of model, so that adding one edits no list."""

import pkgutil
from importlib import import_module


def import_modules(package: str) -> None:
    """Import each module of a package. Importing one registers what it defines."""
    for module in pkgutil.iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")


def import_from_folders(package: str, module: str) -> None:
    """Import the module of that name from each folder of a package."""
    for folder in pkgutil.iter_modules(import_module(package).__path__):
        if folder.ispkg:
            import_module(f"{package}.{folder.name}.{module}")
