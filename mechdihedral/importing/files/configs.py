"""Finding a foreign model's configs: the user's, the one in its file, and the ones beside it."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from mechdihedral._util.files import PathLike
from mechdihedral.errors import InputError
from mechdihedral.importing.files import contents
from mechdihedral.importing.files.unpickling import OWN_RECORD, Data

SUFFIXES = (".json", ".yaml", ".yml", ".toml")
WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".tar", ".safetensors", ".npz", ".pkl", ".params", ".msgpack")
SHARD = re.compile(r".*-\d+-of-\d+")
# Words in a name that say what a file holds, and not which run it is from
CONFIG_WORDS = {"config", "configs", "cfg", "conf", "args", "hparams", "params", "settings"}
WEIGHT_WORDS = {"model", "models", "weights", "checkpoint", "checkpoints", "ckpt", "state", "dict", "pytorch", "pth"}
WEIGHT_WORDS |= {"safetensors", "bin", "index"}  # of an index of shards
MOMENT = re.compile(r"(step|epoch|iter|ckpt|checkpoint)?\d*|init|best|last|latest|final")
# Words in the names of files that hold no model
DATA_WORDS = {
    "data",
    "optimizer",
    "optim",
    "scheduler",
    "scaler",
    "rng",
    "states",
    "args",
    "losses",
    "metrics",
    "history",
}
NOT_THE_MODEL = ("optim", "sched", OWN_RECORD)  # how the keys of parts to pass over begin
# Y-Agent's code, and that of the paper's authors, name a run's folder after its settings.
RUN_FOLDERS = (r"p_\d+_dmlp_\d+_(?P<act_type>[A-Za-z]+)_.*", r"p=\d+_bs=.*_attn=(?P<attn_coeff>[-\d.e]+)")

ConfigLike = PathLike | Mapping[str, object]


@dataclass(frozen=True)
class Config:
    """Settings in someone else's words.

    Attributes:
        source: Where they come from, for notes and errors.
        values: Each key's values, from any depth of nesting. More than one means that the config is ambiguous.
    """

    source: str
    values: dict[str, list[Data]]

    def get(self, *keys: str) -> dict[str, Data]:
        """The values under those of `keys` that are present.

        Raises:
            InputError: A key has two values.
        """
        found = {key: self.values[key] for key in keys if key in self.values}
        for key, values in found.items():
            if len(values) > 1:
                raise InputError(
                    f"In {self.source}, {key} is both {values[0]!r} and {values[1]!r}. "
                    f"Say which with config={{{key!r}: ...}} (--config)."
                )
        return {key: values[0] for key, values in found.items()}


def from_data(source: str, data: Data) -> Config:
    """The plain values in nested dicts. Where a key occurs at several depths, the shallowest counts."""
    values: dict[str, list[Data]] = {}
    level = [data] if isinstance(data, Mapping) else [each for each in _as_list(data) if isinstance(each, Mapping)]
    while level:
        here: dict[str, list[Data]] = {}
        deeper = []
        for mapping in level:
            for key, value in _entries(mapping):
                if isinstance(value, Mapping):
                    deeper.append(value)
                elif value not in here.setdefault(key, []):
                    here[key].append(value)
        values = here | values
        level = deeper
    return Config(source, values)


def _as_list(data: Data) -> list[Data]:
    return list(data) if isinstance(data, list | tuple) else []


def _entries(mapping: Mapping[Data, Data]) -> Iterator[tuple[str, Data]]:
    """The items that may be a model's settings."""
    eps_is_adams = "normalization_type" not in mapping and not {"lr", "learning_rate", "betas"}.isdisjoint(mapping)
    for key, value in mapping.items():
        if not isinstance(key, str) or key.startswith(NOT_THE_MODEL) or (key == "eps" and eps_is_adams):
            continue
        if isinstance(value, Mapping) and "value" in value and set(value) <= {"value", "desc"}:  # Weights & Biases
            value = value["value"]
        if isinstance(value, Mapping) and "_val" in value:  # a pickled leaf of OmegaConf
            value = value["_val"]
        if hasattr(value, "ndim"):  # a tensor or an array
            if value.ndim > 0:
                continue
            value = value.item()
        if not isinstance(value, list) or not any(isinstance(each, Tensor | Mapping) for each in value):
            yield key, value


def given(config: ConfigLike) -> Config:
    """The user's own config: a dict, or the path of a JSON, YAML or TOML file."""
    if isinstance(config, Mapping):
        return from_data("config=", config)
    if not isinstance(config, str | os.PathLike):
        if not hasattr(config, "__dict__"):
            raise InputError(f"config is a dict, a path or a config object, not {type(config).__name__}.")
        return from_data("config=", vars(config))  # a Namespace, or TransformerLens's
    file = Path(config).expanduser()
    if not file.is_file():
        raise InputError(f"There is no config file {file}.")
    data = _parse(file)
    if not isinstance(data, Mapping):
        raise InputError(f'{file} should map settings to their values, as in {{"act_fn": "gelu"}}.')
    return from_data(file.name, data)


def _parse(file: Path) -> Data:
    import yaml  # needed only here

    class Loader(yaml.SafeLoader):
        """Reads what has a tag that it does not know, such as a Python object or a bare "=", as its plain contents."""

    def plain(loader: Loader, tag: str, node: yaml.Node) -> Data:
        if isinstance(node, yaml.MappingNode):
            return loader.construct_mapping(node, deep=True)
        is_text = isinstance(node, yaml.ScalarNode) and node.value
        return node.value if is_text else tag.split(".")[-1]  # a class or a function stands for its name

    Loader.add_multi_constructor("", plain)
    content = file.read_bytes()
    try:
        if file.suffix.lower() in (".yaml", ".yml"):
            return yaml.load(content, Loader)
        return tomllib.loads(content.decode("utf-8-sig")) if file.suffix.lower() == ".toml" else json.loads(content)
    except (ValueError, yaml.YAMLError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"The config {file} cannot be read ({reason}). Mend it, or move it away.") from error


def beside(file: Path) -> list[Config]:
    """The configs that lie beside a file of weights and, by their names, are its own.

    That is one with the file's name (`run7.json` or `config_run7.json` for `model_run7.pt`), or else one without a
    run's name (`config.json`) in a folder whose weights are all of one run. A folder with a name such as
    `checkpoints` also has the config of the folder above. Last come any settings in the folder's own name.
    """
    file = file.absolute()
    run = _words(file) - WEIGHT_WORDS
    nearby = _config_files(file.parent)
    own = [path for path in nearby if path.stem == file.stem or _names_run(path, run)]
    if _holds_one_run(file.parent):
        if set(_split(file.parent.name)) <= WEIGHT_WORDS:
            nearby += _config_files(file.parent.parent)
        lasting = _run_name(file)
        own += [path for path in nearby if path not in own and (_names_run(path, lasting) or _names_run(path, set()))]
    configs = [from_data(path.name, _parse(path)) for path in own]
    for pattern in RUN_FOLDERS:
        if named := re.fullmatch(pattern, file.parent.name):
            configs.append(from_data("the folder's name", named.groupdict()))
    return [config for config in configs if not _names_another_run(config, run)]


def _config_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix.lower() in SUFFIXES and path.is_file())


def _split(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _words(path: Path) -> set[str]:
    return set(_split(path.stem))


def _names_run(path: Path, run: set[str]) -> bool:
    words = _words(path)
    return not words.isdisjoint(CONFIG_WORDS) and words - CONFIG_WORDS - WEIGHT_WORDS == run


def _run_name(path: Path) -> set[str]:
    """The words of a file's name that stay the same through a run."""
    words = _split(path.stem)
    lasting = set()
    for before, word in zip(["", *words], words, strict=False):
        is_named_number = word.isdecimal() and before not in WEIGHT_WORDS and not MOMENT.fullmatch(before)  # seed_3
        if is_named_number or not (word in WEIGHT_WORDS or MOMENT.fullmatch(word)):
            lasting.add(word)
    return lasting


def weight_files(folder: Path) -> list[Path]:
    """The files in a folder that look as if they hold a model."""
    paths = [path for path in folder.glob("*") if path.suffix.lower() in WEIGHT_SUFFIXES and path.is_file()]
    paths = [path for path in paths if not SHARD.fullmatch(path.stem)] + list(folder.glob(f"*{contents.SHARD_INDEX}"))
    visible = [path for path in paths if not path.name.startswith(".")]
    return sorted(path for path in visible if _words(path).isdisjoint(DATA_WORDS))


def _holds_one_run(folder: Path) -> bool:
    return len({frozenset(_run_name(path)) for path in weight_files(folder)}) <= 1


def _names_another_run(config: Config, run: set[str]) -> bool:
    """Whether the config has a run's id, and the file's name has another of the same form."""
    for run_id in config.get("runid", "run_id").values():
        alike = {word for word in run if len(word) == len(str(run_id)) and not word.isalpha()}
        if alike and str(run_id).lower() not in alike:
            return True
    return False
