"""What `train` or `search` was asked to read and test on, checked before any file is read."""

from pathlib import Path
from typing import NamedTuple

from bpnn.cli.options import Reading, Roles, Testing
from bpnn.errors import SettingError, check_choice
from bpnn.tabular.targets import TASKS


class Request(NamedTuple):
    file: Path
    reading: Reading
    roles: Roles
    testing: Testing
    seed: int

    def checked(self) -> "Request":
        testing = _with_test_sheet(self.testing, self.file, self.reading.sheet)
        _check_options(self.file, self.reading, self.roles, testing)
        return self._replace(testing=testing)


def _with_test_sheet(testing: Testing, file: Path, sheet: str | None) -> Testing:
    """--test-sheet alone is a sheet of the training file, and --sheet serves a test file of the same kind."""
    if testing.sheet is not None:
        return testing._replace(file=testing.file or file)
    alike = testing.file and testing.file.suffix.lower() == file.suffix.lower()
    return testing._replace(sheet=sheet) if alike else testing


def _check_options(file: Path, reading: Reading, roles: Roles, testing: Testing) -> None:
    if roles.task is not None:
        check_choice("--task", roles.task, TASKS)
    check_choice("--split", testing.split, ("random", "ordered"))
    if testing.fraction is not None and not 0 <= testing.fraction < 1:
        raise SettingError(
            f"--test-fraction must be at least 0 and below 1, such as 0.2; got {testing.fraction}."
        )
    ways = zip(("--test-fraction", "--test-file", "--folds"), testing[1:4], strict=True)
    if len(given := [option for option, value in ways if value is not None]) > 1:
        raise SettingError(f"{given[0]} and {given[1]} are two ways to test a model. Choose one.")
    same_file = testing.file and testing.file.exists() and file.exists() and testing.file.samefile(file)
    if same_file and testing.sheet == reading.sheet:
        raise SettingError(
            "The test table is the training file, so it would test nothing. Leave out --test-file, "
            "or name another sheet with --test-sheet."
        )
