"""What `import semrecall` finds under semrecall-client. It loads the package in its own place.

The client's copy of the package has a folder of its own, so the two distributions share no file.
The whole one is used if it is there, and either can be upgraded or removed without the other.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_FOLDER = Path(__file__).with_name("semrecall_client")
_MODULES_LEFT_OUT = {"__main__", "api", "cli", "config", "services", "settings", "tuning"}
_NAMES_LEFT_OUT = {"StoreAddress", "generate_queries", "sample_queries", "tune"}
_WHOLE = "Install the whole package: run `pip install .` in its checkout"
_ADVICE = {
    "polars": "files and data frames need polars. Run `pip install polars`",
    "ir_measures": "the classic measures need ir-measures. Run `pip install ir-measures`",
    "semrecall": "it has no service of its own, so a client needs a server's URL (or "
    "SEMRECALL_URL). It also lacks the commands, tuning, writing queries, and checking judges on "
    f"pairs from outside a dataset. {_WHOLE}",
}


class _SaysWhatToInstall:
    """The last of Python's finders, so it is asked only for a module that is not installed."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        frame = sys._getframe(1)
        while frame.f_back and "importlib._bootstrap" in frame.f_code.co_filename:
            frame = frame.f_back
        package, _, inside = name.partition(".")
        importer = frame.f_globals.get("__name__", "")
        left_out = package == "semrecall" and inside in _MODULES_LEFT_OUT
        if left_out or (importer.startswith("semrecall.") and not inside):
            from semrecall.core.errors import SetupError

            advice = _ADVICE.get(package, f"this needs {package}. {_WHOLE}")
            raise SetupError(f"Only semrecall-client is installed, and {advice}")


def _load() -> None:
    others = [Path(folder) for folder in sys.path if not folder.endswith(_FOLDER.name)]
    starts = (folder / "semrecall" / "__init__.py" for folder in [*others, _FOLDER])
    start = next(filter(Path.exists, starts))
    spec = spec_from_file_location("semrecall", start)
    assert spec is not None
    assert spec.loader is not None
    package = sys.modules["semrecall"] = module_from_spec(spec)
    spec.loader.exec_module(package)
    if start.is_relative_to(_FOLDER):
        vars(package)["_DISTRIBUTION"] = "semrecall-client"
        package.__all__[:] = [name for name in package.__all__ if name not in _NAMES_LEFT_OUT]
        sys.meta_path.append(_SaysWhatToInstall)


_load()
if __name__ == "__main__":
    if sys.modules["semrecall"].__file__.startswith(str(_FOLDER)):
        sys.exit(f"Only semrecall-client is installed, and it has no commands. {_WHOLE}")
    import semrecall.__main__  # noqa: F401
