"""What a worker does: train some seeds, probe them, and send back plain data. It touches no file."""

import time
from importlib.metadata import version
from threading import Lock
from typing import Any

import numpy as np

from mechdihedral import __version__, checkpoints, probes, training
from mechdihedral.groups import Dihedral, PolygonGroup
from mechdihedral.results import plain
from mechdihedral.sweeps.grid import Setting

VERSIONS = {"mechdihedral": __version__, "torch": version("torch"), "transformer_lens": version("transformer-lens")}
_ONE_AT_A_TIME = Lock()  # training borrows process-wide settings, which a threaded worker would race on


def execute(setting: Setting, seeds: list[int], keep_weights: bool) -> list[dict[str, Any]]:
    with _ONE_AT_A_TIME:
        options: Any = {"recipe": setting.recipe, "device": setting.device, "progress": False}
        trained = training.train_many(setting.task, setting.architecture, seeds=seeds, **options)
        return [_describe(model, keep_weights) for model in trained]


def _describe(model: Any, keep_weights: bool) -> dict[str, Any]:
    run, start = model.run, time.perf_counter()
    if run.diverged:
        return {"run": {"status": "diverged", **VERSIONS}, "clusters": []}
    analysis = probes.Analysis(model, force=not model.task.is_group)  # a random table is a control: measure it anyway
    first, scores = analysis.layer(0), probes.ablation(analysis, clusters=False).scores
    clusters = [row for layer in range(model.n_layers) for row in _clusters(analysis, layer)]
    status = "unsolved" if not run.solved else "unconverged" if run.converged is False else "ok"
    row = {"status": status, "solved": run.solved, "converged": run.converged, "steps_run": run.history[-1]["step"]}
    row |= {name: scores["baseline"][name] for name in ("train_accuracy", "test_accuracy", "train_loss", "test_loss")}
    row |= {"fits_accuracy": scores["fits"]["accuracy"], "control_accuracy": scores["wrong frequencies"]["accuracy"]}
    row |= {"structured": first.structured, "clusters": len(first.members), "live_neurons": first.live.sum()}
    row |= {"r2": first.r2[first.live].mean() if first.live.any() else None}
    row |= {"shares": sorted(first.shares.values(), reverse=True)}
    if model.task.length == 2:
        row |= {f"algorithm_{name}": value for name, value in probes.algorithm(analysis).details().items()}
    row |= {"train_seconds": run.seconds, "probe_seconds": time.perf_counter() - start, **VERSIONS}
    weights = {"weights": checkpoints.to_bytes(model)} if keep_weights else {}
    return plain({"run": row, "clusters": clusters}) | weights


def _clusters(analysis: probes.Analysis, layer: int) -> list[dict[str, Any]]:
    graphs, fits = probes.cayley(analysis, layer=layer), probes.sinusoids(analysis, layer=layer)
    rows = {name: graph.summary() | {"parts": len(graph.parts)} for name, graph in graphs.items()}
    for fit in fits.shown():
        rows[fit["irrep"]] |= {"fit_order": fits.order, "r2_learned": fit["r2_learned"], "r2_all": fit["r2_all"]}
    if isinstance(analysis.group, Dihedral):
        for name, cluster in probes.phases(analysis, layer=layer).items():
            rows[name] |= {f"{relation}_concentration": value for relation, value in cluster.concentrations.items()}
        for name, found in probes.generators(analysis, layer=layer).items() if analysis.task.length == 2 else ():
            rows[name] |= {"pairing": found.pairing, "matching": found.matching}
            rows[name] |= {methods.replace("=", "_vs_"): agree for methods, agree in found.agreement().items()}
    if isinstance(analysis.group, PolygonGroup):
        for each in probes.active_sets(analysis, layer=layer).rows:
            rows[each.irrep] |= {"active_match": each.match, "active_match_null": each.null}
    else:
        invariances = [each for each in probes.subgroups(analysis, layer=layer).rows if each.factor == "a"]
        for name, row in rows.items():
            sides = [[i for i in invariances if (i.irrep, i.cosets) == (name, side)] for side in ("left", "right")]
            if best := max(sides, key=lambda side: sum(each.neurons * each.order for each in side)):
                counts = [each.neurons for each in best]
                row["subgroup_neurons"] = sum(counts) / row["neurons"]
                for measure in ("order", "score", "null"):
                    row[f"subgroup_{measure}"] = np.average([getattr(each, measure) for each in best], weights=counts)
    return list(rows.values())
