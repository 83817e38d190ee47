"""One module a provider, named after it, that defines one subclass of Model."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from realgain.errors import RealgainError

if TYPE_CHECKING:
    from realgain.models.model import Model


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def endpoint_class(name: str) -> "type[Model]":
    from realgain.models.model import Model

    if name not in names():
        raise RealgainError(f'There is no provider "{name}". Use one of {", ".join(names())}.')
    module = importlib.import_module(f"{__name__}.{name}")
    return next(
        member
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, Model)
        and member.__module__ == module.__name__
    )
