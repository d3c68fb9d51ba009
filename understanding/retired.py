"""A pickle of release 0.1.0 asks for modules that are gone. Their error says what to do with it."""

_GONE = {
    "understanding.dataset",
    "understanding.likelihood",
    "prediction.decisions",
    "prediction.resampling.plans",
}
_GONE |= {"prediction.resampling.rolling", "prediction.resampling.sampling", "prediction.resampling.hashed"}
_GONE |= {"prediction.risk.metrics", "understanding.partitioned"}


class RetiredModules:
    """The last finder on `sys.meta_path`, which Python asks only about a module that no other has found."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in _GONE:
            raise ModuleNotFoundError(
                f"No module named {name!r}. If you are opening a fit that twocultures 0.1.0 pickled, convert it with "
                "`twocultures migrate OLD.pkl NEW.tcmodel`, and open that with twocultures.load.",
                name=name,
            )
