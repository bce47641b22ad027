"""The channel study: the same intensities in other channels."""

from typing import Any

from hueproof.auditing import AuditResult
from hueproof.data import Data, in_channels
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table

_SETS = {"MNIST": "mnist", "Fashion-MNIST": "fashion-mnist"}
_KINDS: Any = "green", "one-channel", "three-channels"
_QUICK_WIDTHS = {"vgg": 16, "resnet18": 16, "resnext29": 4, "densenet40": 8}
_TESTED = 1000


def _data(bench: Workbench, name: str, kind: Any) -> Data:
    grey = bench.reduced(name, bench.standard(name), 3000, _TESTED)
    return bench.once((name, kind), lambda: in_channels(grey, kind))


def _audits(bench: Workbench, name: str, kind: str, model: str = "vgg", **settings: Any) -> list[AuditResult]:
    """A network trained on one kind of picture, on each of the three."""
    quick = {"epochs": 3, "batch_size": 32, "width": _QUICK_WIDTHS[model]}
    run = bench.train(
        _data(bench, name, kind), model=model, augment="none", **bench.pick(quick, {"epochs": 50}), **settings
    )
    return [bench.audit(run, _data(bench, name, other)) for other in _KINDS]


def _tables(
    bench: Workbench, networks: dict[str, dict[str, Any]], published: dict[str, Any]
) -> tuple[list[Table], list[Any]]:
    tables = []
    for title, name in _SETS.items():
        rows: Any = {
            x: [each.accuracy for each in _audits(bench, name, **{"kind": "green"} | settings)]
            for x, settings in networks.items()
        }
        tables.append(Table(f"{title}: accuracy by the kind of test picture", _KINDS, rows))
    tables[0].rows |= {f"published: {name}": row for name, row in published.items()}
    return tables, [table.rows for table in tables]


def _protocol(bench: Workbench) -> str:
    return bench.pick(
        "Narrower networks, for 3 epochs on 3,000 pictures, tested on 1,000. The study trains for 50 epochs on all.",
        "50 epochs, scored with the last weights; the study keeps those that are best on validation.",
    )


def _claim(bench: Workbench, text: str, higher: float, lower: float) -> Claim:
    return Claim.of_accuracies(text, higher, lower, bench.count(_TESTED) or 10_000)


def channels(bench: Workbench) -> Reproduction:
    networks: dict[str, dict[str, Any]] = {f"trained on {kind}": {"kind": kind} for kind in _KINDS}
    networks |= {f"green, {symmetry} (ours)": {"symmetry": symmetry} for symmetry in ("hue3", "hue")}
    published = {"trained on green": [0.99, 0.40, 0.21], "trained on one-channel": [0.99, 0.99, 0.97]}
    tables, results = _tables(bench, networks, published)
    green, mixed, ours = (results[0][x] for x in ("trained on green", "trained on one-channel", "green, hue3 (ours)"))
    claims = [
        _claim(bench, "A network trained on green digits fails on other channels", green[0], green[1]),
        _claim(bench, "So does one trained on green clothes", *results[1]["trained on green"][:2]),
        _claim(bench, "Training on all channels carries over to mixed pictures", mixed[2], green[2]),
        _claim(bench, "Ours: three hues carry over from green alone", ours[1], green[1]),
    ]
    return Reproduction(_protocol(bench), tables, claims)


def channel_norms(bench: Workbench) -> Reproduction:
    tables, results = _tables(
        bench,
        {"batch": {}, "layer": {"norm": "layer"}, "instance": {"norm": "instance"}},
        {"batch": [0.99, 0.40, 0.21]},
    )
    claims = [
        _claim(bench, f"On {name}, layer norm carries over better than {other} norm", rows["layer"][1], rows[other][1])
        for name, rows in zip(_SETS, results, strict=True)
        for other in ("batch", "instance")
    ]
    return Reproduction(f"Trained on green. {_protocol(bench)}", tables, claims)


def channel_architectures(bench: Workbench) -> Reproduction:
    tables, results = _tables(bench, {model: {"model": model} for model in _QUICK_WIDTHS}, {})
    claims = [
        _claim(
            bench,
            f"On {name}, every architecture loses accuracy on other channels",
            *min(rows.values(), key=lambda x: x[0] - x[1])[:2],
        )
        for name, rows in zip(_SETS, results, strict=True)
    ]
    return Reproduction(f"Trained on green. The choice of architectures is ours. {_protocol(bench)}", tables, claims)


def channel_confidence(bench: Workbench) -> Reproduction:
    audits = dict(zip(_KINDS, _audits(bench, "mnist", "green"), strict=True))
    confidence = {kind: [x.unshifted.confidence_right, x.unshifted.confidence_wrong] for kind, x in audits.items()}
    by_class = {kind: sorted((int(each.name), each.score) for each in x.classes) for kind, x in audits.items()}
    lines = {kind: ([digit for digit, _ in row], [score for _, score in row]) for kind, row in by_class.items()}
    home, away = (confidence[kind][1] or 0 for kind in ("green", "three-channels"))
    mixed = lines["three-channels"][1]
    return Reproduction(
        f"The network trained on green digits. {_protocol(bench)}",
        [Table("Mean confidence by the kind of test picture", ["when right", "when wrong"], {**confidence})],
        [
            Claim("Wrong answers are more confident on unfamiliar channels", away - home, 0.05),
            Claim("Some digits survive far better than others", max(mixed) - min(mixed), 0.25),
        ],
        [Chart("Accuracy by digit", "Digit", "Accuracy", {**lines})],
    )
