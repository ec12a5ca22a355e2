"""Reading specs from YAML files, the shipped ones included."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from din_plugin.data.messages import suggestion
from din_plugin.data.spec import FeatureSpec, merged
from din_plugin.errors import DinError

MAX_SPEC_BYTES = 1 << 20


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text, so that a column called `no` or a type `007` stays itself."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Nested aliases can make a short file expand without bound.
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem="aliases (*name) are not read", problem_mark=self.get_mark()
            )
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark
                )
            seen.add(key.value if isinstance(key.value, str) else None)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        return None if node.value in ("null", "~") and not node.style else node.value


def shipped_specs() -> dict[str, Path]:
    """The specs that come with the package, by name."""
    package = Path(__file__).parents[1]
    # Inside the package once installed, and beside it in a checkout.
    folders = [package / "feature_specs", package.parent / "feature_specs"]
    folder = next(folder for folder in folders if folder.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_spec(name_or_path: str | Path | FeatureSpec) -> FeatureSpec:
    """Reads a spec file, or a shipped spec by its name.

    >>> list(load_spec("shop").candidate)
    ['item', 'category']
    """
    if isinstance(name_or_path, FeatureSpec):
        return name_or_path
    path, shipped = Path(name_or_path).expanduser(), shipped_specs()
    own = path.is_file()
    if not own:
        if str(name_or_path) not in shipped:
            hint = suggestion(str(name_or_path), shipped)
            raise DinError(f"{name_or_path} is neither a spec file nor a shipped spec. {hint}")
        path = shipped[str(name_or_path)]
    if path.stat().st_size > MAX_SPEC_BYTES:
        raise DinError(
            f"{path} is over 1 MB, so it is not a spec. `din init` writes one for a log."
        )
    try:
        spec = parse_spec(path.read_bytes(), path)
    except OSError as error:
        raise DinError(f"Could not read {path}: {error.strerror}.") from None
    spec._folder = path.absolute().parent if own else None
    return spec


def parse_spec(text: str | bytes, path: Path) -> FeatureSpec:
    """The spec in a YAML text. `path` gives its default name, and names it in errors."""
    try:
        content = yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise DinError(f"{where}: {problem}. Mend the YAML, and save it as UTF-8.") from None
    if not isinstance(content, dict):
        raise DinError(f"{path} is not a feature spec. `din init` writes one for a log.")
    if "extends" in content:
        base, shipped = content.pop("extends"), shipped_specs()
        if not isinstance(base, str) or base not in shipped:
            hint = suggestion(base if isinstance(base, str) else "", shipped)
            raise DinError(f"{path}: `extends` must name a shipped spec. {hint}")
        content = merged(load_spec(shipped[base]).to_dict() | {"name": path.stem}, content)
    return FeatureSpec.from_dict({"name": path.stem, **content}, str(path))
