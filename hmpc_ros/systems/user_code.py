"""Classes that a user has written, and names as `module:Class`."""

import inspect
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hmpc_ros.errors import HmpcError, did_you_mean, note

_ANNOUNCED_VARIABLE = "HMPC_ANNOUNCED"  # modules that the user was told of; nodes and workers inherit it


def is_class_name(name: str) -> bool:
    module_name, _, class_name = name.partition(":")
    return bool(class_name) and all(part.isidentifier() for part in module_name.split("."))


def user_class(name: str, base: type) -> Any:
    """A subclass of `base`, from a module on the Python path or in the working directory."""
    (module_name, _, class_name), what = name.partition(":"), base.__name__.lower()
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        if module_name not in sys.modules:
            _announce(f"{what} {name}", module_name)
        module = import_module(module_name)
    except (Exception, SystemExit) as error:  # the user's module may raise anything
        reason = " ".join(str(error).split())
        is_file_name = module_name.endswith(".py") and getattr(error, "name", None) == module_name
        fix = 'Leave out ".py".' if is_file_name else "Correct it, or put its folder on PYTHONPATH."
        raise HmpcError(f'{what} "{name}": importing {module_name} failed ({reason}). {fix}') from None
    found = getattr(module, class_name, None)
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise HmpcError(
            f'{what} "{name}": {module_name} has no subclass of hmpc_ros.{base.__name__} called "{class_name}".'
            f"{did_you_mean(class_name, set(vars(module)) - {class_name})}"
        )
    return found


def _announce(subject: str, module_name: str) -> None:
    """The name may come from somebody else's config. Looking up the top package alone runs nothing."""
    announced = os.environ.get(_ANNOUNCED_VARIABLE, "").split()
    if module_name not in announced and (spec := find_spec(module_name.partition(".")[0])):
        place = next(iter(spec.submodule_search_locations or ()), spec.origin)
        note(f"{subject}: importing {module_name} from {place}, which runs its code.")
        os.environ[_ANNOUNCED_VARIABLE] = " ".join([*announced, module_name])
