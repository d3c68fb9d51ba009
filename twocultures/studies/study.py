"""A study: read and validated, run, written, and checked against what it gave before."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import twocultures as tc
import understanding as und
from twocultures.names import (
    MODELS,
    PLANS,
    Catalogue,
    build,
    build_model,
    class_of,
    load_table,
    require_other_rows,
)
from twocultures.paths import expanded, real
from twocultures.report import records, write_report
from twocultures.report.files import drafting, is_own_output, set_aside
from twocultures.report.provenance import Provenance, fingerprint, versions
from twocultures.report.writing import require_report_path
from twocultures.saving.choosing import SUFFIX, is_saved_model, recommended_fit, require_model_path
from twocultures.studies.drift import drift
from twocultures.studies.schema import (
    Model,
    Plan,
    StudyFile,
    at_key,
    read_study_file,
    require_version,
    typed_setting,
)
from understanding.data.dataset import Dataset
from understanding.distributions.families import find_family
from understanding.errors import OptionError


@dataclass(frozen=True)
class Study:
    path: Path
    file: StudyFile
    models: Mapping[str, Any]
    plan: Any

    @property
    def inputs(self) -> list[Path]:
        sources = filter(None, [self.file.data.file, self.file.data.test])
        return [self.path, *(expanded(self.path.parent / source) for source in sources)]

    @property
    def outputs(self) -> list[Path]:
        names = filter(None, [*self.file.outputs.report, self.file.outputs.results, self.file.outputs.model])
        return [self.path.parent / name for name in names]

    def require_replaceable(self, path: str | os.PathLike[str]) -> None:
        """The study chose its outputs' names, and whoever runs it may have files of their own by them."""
        target = real(path)
        if (
            target in map(real, self.outputs)
            and target.is_file()
            and not (is_own_output(target) or is_saved_model(target))
        ):
            raise OptionError(
                f"The study would replace {os.fspath(path)!r}, which twocultures did not write as it stands. Move "
                "that file, or replace it with --force (in Python, force=True)."
            )

    def run(self, jobs: int | None = None) -> "Outcome":
        """Compare the models. Nothing is written."""
        data = self._load("file")
        test = self._load("test") if self.file.data.test else None
        with at_key(self.path, "data", "test"):
            require_other_rows(test, data)
        for key in ("weights", "groups", "time"):
            with at_key(self.path, key):
                if column := getattr(self.file, key):
                    Dataset(data).resolve(column)
        for name, model in self.models.items():
            with at_key(self.path, "models", name):
                model.parse(Dataset(data))
        options = self.file.model_dump(
            include={"family", "event", "weights", "weights_are", "groups", "metric", "missing", "seed"}
        )
        comparison = tc.compare(self.models, data, self.plan, test=test, jobs=jobs, **options)
        command = shlex.join(["twocultures", "run", self.path.name])
        return Outcome(self, comparison, Provenance(data, test, command, self.file.about))

    def stored_results(self) -> dict[str, Any]:
        with at_key(self.path, "outputs", "results"):
            if self.file.outputs.results is None:
                raise OptionError(
                    "A check needs stored results. Name a .json file here, and run the study once."
                )
            path = self.path.parent / self.file.outputs.results
            try:
                stored = json.loads(path.read_bytes())
            except FileNotFoundError:
                raise OptionError(f"There is no {path} to check against. Run the study once first.") from None
            except (OSError, ValueError) as error:
                raise OptionError(f"Cannot read {path}: {error}.") from error
            if not isinstance(stored, dict) or not {"format_version", "table", "fits", "data"} <= set(stored):
                raise OptionError(
                    f"{path} does not hold a study's results. Run the study with --force to replace it."
                )
            require_version(stored["format_version"], records.FORMAT_VERSION)
        return stored

    def _load(self, key: str) -> pd.DataFrame:
        reading = self.file.data.model_dump(exclude={"file", "test"}, exclude_none=True)
        used = [model.formula for model in self.file.models.values()]
        settings = [
            value for model in self.file.models.values() for value in (model.model_extra or {}).values()
        ]
        used += [value for value in settings if isinstance(value, str) and "~" in value]
        used += [name for model in self.file.models.values() for name in model.auxiliary]
        used += filter(None, [self.file.weights, self.file.groups, self.file.time])
        with at_key(self.path, "data", key):
            return load_table(getattr(self.file.data, key), self.path.parent, used, reading)


@dataclass(frozen=True)
class Outcome:
    study: Study
    comparison: Any
    provenance: Provenance

    def json(self, *, row_labels: bool = False) -> str:
        """The results, with no time or path in them: the same study gives the same text again."""
        frames = {"data": self.provenance.data, "test": self.provenance.test}
        inputs = {
            name: {"rows": len(frame), "sha256": fingerprint(frame)}
            for name, frame in frames.items()
            if frame is not None
        }
        results = records.record(self.comparison)
        content = {**inputs, "seed": self.study.file.seed, **results, "versions": versions()}
        return records.as_json(content, row_labels)

    def write(self, path: str | os.PathLike[str], *, force: bool = False, row_labels: bool = False) -> Path:
        """Write the results to a ``.json`` file, the recommended model to a ``.tcmodel``, or a report to any other.

        One of the study's outputs replaces only a file that twocultures wrote, unless `force` is true.
        """
        is_model = Path(path).suffix.lower() == SUFFIX
        (require_model_path if is_model else require_report_path)(path, self.study.inputs)
        if not force:
            self.study.require_replaceable(path)
        if is_model:
            (fit, risk), file = recommended_fit(self.comparison), self.study.file
            missing = file.data.missing or ()
            return tc.save(fit, path, risk=risk, allow_private=file.outputs.allow_private, missing=missing)
        if Path(path).suffix.lower() != ".json":
            title = self.study.file.title
            return write_report(
                self.comparison, path, title, provenance=self.provenance, row_labels=row_labels, force=force
            )
        with drafting(path) as draft:
            draft.write_text(self.json(row_labels=row_labels), encoding="utf-8", newline="\n")
            if not force:
                set_aside(real(path))
        return Path(path)

    def drift_from(self, stored: Mapping[str, Any]) -> list[str]:
        """Lines that say what differs from the stored results; none if they agree."""
        return drift(stored, json.loads(self.json()), self.study.file.outputs.tolerance)


def read_study(path: str | os.PathLike[str]) -> Study:
    """Read and validate a study file. Its paths are relative to itself, and it can run no code."""
    path = expanded(path)
    file = read_study_file(path)
    with at_key(path, "family"):
        find_family(file.family or "gaussian")
    plan = _plan(path, file)
    study = Study(path, file, {name: _model(path, name, model) for name, model in file.models.items()}, plan)
    outputs = file.outputs
    for key, names in (
        ("report", outputs.report),
        ("results", [outputs.results]),
        ("model", [outputs.model]),
    ):
        with at_key(path, "outputs", key):
            for name in filter(None, names):
                _require_output(study, name, key)
    return study


def _plan(path: Path, file: StudyFile) -> Any:
    """`time` stands for the plan's own, and makes rolling origins the default."""
    section = file.plan
    if file.time is not None:
        with at_key(path, "time"):
            given = {"kind": "rolling-origin", "time": file.time} | section.model_dump(exclude_unset=True)
            if (given["kind"], given["time"]) != ("rolling-origin", file.time):
                raise OptionError("This needs the plan rolling-origin, with no other time of its own.")
        section = Plan(**given)
    settings = _settings(path, section, PLANS, "plan")
    with at_key(path, "plan"):
        return build(PLANS, "plan", section.kind, settings)


def _require_output(study: Study, name: str, key: str) -> None:
    """A stranger's study may write reports beside itself, and nothing else."""
    path = study.path.parent / name
    suffixes = {"results": (".json",), "model": (SUFFIX,)}.get(key, (".html", ".docx", ".md", ".tex"))
    if name.startswith("~") or "\0" in name or not real(path).is_relative_to(real(study.path.parent)):
        raise OptionError(f"{name!r} is outside the study file's folder. For another place, use --report.")
    if any(part.startswith(".") for part in real(path).relative_to(real(study.path.parent)).parts):
        raise OptionError(
            f"{name!r} is hidden, and other programs take their settings from such files. Use --report."
        )
    (require_model_path if key == "model" else require_report_path)(path, study.inputs)
    if real(path).suffix.lower() not in suffixes:
        raise OptionError(f"{name!r} must end in {' or '.join(suffixes)}.")


def _settings(path: Path, section: Model | Plan, catalogue: Catalogue, *keys: str) -> dict[str, Any]:
    with at_key(path, *keys, "kind"):
        kind = class_of(catalogue, "kind", section.kind)
    settings = {}
    for name, value in (section.model_extra or {}).items():
        with at_key(path, *keys, name):
            settings[name] = typed_setting(kind, name, value)
    return settings


def _model(path: Path, name: str, model: Model) -> Any:
    settings = {"formula": model.formula, **_settings(path, model, MODELS, "models", name)}
    kind, grid = class_of(MODELS, "kind", model.kind), {}
    for setting, values in model.tune.items() if isinstance(model.tune, dict) else ():
        with at_key(path, "models", name, "tune", setting):
            grid[setting] = [typed_setting(kind, setting, value) for value in values]
    with at_key(path, "models", name):
        if model.auxiliary and model.impute != "multiple":
            raise OptionError('auxiliary needs impute = "multiple".')
        built = build_model(
            model.kind, settings, tune=grid or model.tune is not False, impute=model.impute is True
        )
        return und.MultiplyImputed(built, auxiliary=model.auxiliary) if model.impute == "multiple" else built
