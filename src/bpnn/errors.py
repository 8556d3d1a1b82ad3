"""The errors that bpnn raises for a user's mistake. Each says where, what, and how to fix it."""

from collections.abc import Collection, Iterable

SYNONYMS = (
    *(("lm", "trainlm"), ("br", "trainbr"), ("scg", "trainscg"), ("rprop", "trainrp"), ("lbfgs", "trainbfg")),
    *(("sgd", "traingd", "traingdm"), ("glorot", "xavier"), ("he", "kaiming"), ("nguyen_widrow", "initnw")),
    *(("sigmoid", "logistic", "logsig"), ("identity", "linear", "purelin"), ("relu", "poslin")),
    *(("tanh", "tansig"), ("silu", "swish"), ("squared", "squared_error", "mse")),
)


class BpnnError(ValueError):
    """The base of them all. The command line prints its message and exits with 2."""


class DataError(BpnnError):
    """A table or array cannot be used as it is."""


class SettingError(BpnnError):
    """An argument or option has a value that is not allowed."""


class ModelFileError(BpnnError):
    """A file is not a model that this release can open."""


class DivergenceError(BpnnError):
    """Training drove the cost or the weights to infinity."""


class ClusterError(BpnnError):
    """A Dask cluster cannot be reached, or cannot do the work."""


class DataWarning(UserWarning):
    """Something in a table was skipped, retyped or is new to the model."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest of the known words, or "" if none is near."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def choice_suggestion(word: str, choices: Collection[str]) -> str:
    """As `suggestion`, but knowing what MATLAB and other libraries call the same thing."""
    same = next((names for names in SYNONYMS if word.casefold() in names), ())
    return suggestion(next((name for name in same if name in choices), word), choices)


def check_choice(setting: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        hint = choice_suggestion(str(value), choices)
        raise SettingError(f"{setting} must be one of {', '.join(choices)}; got {value!r}.{hint}")
