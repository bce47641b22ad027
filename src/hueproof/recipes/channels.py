"""The channel study: the same intensities in other channels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hueproof.auditing import AuditResult
from hueproof.data import Data, in_channels
from hueproof.data.coloured import Channels
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table, line_through

_SETS = {"MNIST": "mnist", "Fashion-MNIST": "fashion-mnist"}
_KINDS: tuple[Channels, ...] = ("green", "one-channel", "three-channels")
_QUICK_WIDTHS = {"vgg": 16, "resnet18": 16, "resnext29": 4, "densenet40": 8}
_QUICK_TESTED = 1000
_ALL_TESTED = 10_000


class _Accuracies(NamedTuple):
    """One network's, on each kind of test picture."""

    green: float
    one_channel: float
    three_channels: float


_PUBLISHED_ON_GREEN = _Accuracies(0.99, 0.40, 0.21)
_Results = dict[str, dict[str, _Accuracies]]  # by data set, and then by network


def _data(bench: Workbench, name: str, kind: Channels) -> Data:
    grey = bench.reduced(name, bench.standard(name), train=3000, test=_QUICK_TESTED)
    return bench.once((name, kind), lambda: in_channels(grey, kind))


def _audits(
    bench: Workbench, name: str, trained_on: Channels = "green", model: str = "vgg", **settings: Any
) -> dict[str, AuditResult]:
    """A network that was trained on one kind of picture, on each of the three."""
    schedule = bench.pick(quick={"epochs": 3, "batch_size": 32, "width": _QUICK_WIDTHS[model]}, paper={"epochs": 50})
    run = bench.train(_data(bench, name, trained_on), model=model, augment="none", **schedule, **settings)
    return {kind: bench.audit(run, _data(bench, name, kind)) for kind in _KINDS}


def _measure(bench: Workbench, networks: Mapping[str, Mapping[str, Any]]) -> _Results:
    def accuracies(data_name: str, settings: Mapping[str, Any]) -> _Accuracies:
        return _Accuracies(*(audit.score for audit in _audits(bench, data_name, **settings).values()))

    return {
        title: {network: accuracies(data_name, settings) for network, settings in networks.items()}
        for title, data_name in _SETS.items()
    }


def _tables(results: _Results, published_on_mnist: Mapping[str, _Accuracies]) -> list[Table]:
    published = {f"published: {name}": row for name, row in published_on_mnist.items()}
    return [
        Table(f"{title}: accuracy by the kind of test picture", _KINDS, rows | published if title == "MNIST" else rows)
        for title, rows in results.items()
    ]


def _protocol(bench: Workbench) -> str:
    return bench.pick(
        quick="Narrower networks, for 3 epochs on 3,000 pictures, tested on 1,000. The study trains for 50 epochs on "
        "all.",
        paper="50 epochs, scored with the last weights; the study keeps those that are best on validation.",
    )


def _claim(bench: Workbench, text: str, higher: float, lower: float) -> Claim:
    return Claim.of_accuracies(text, higher, lower, pictures=bench.count(_QUICK_TESTED) or _ALL_TESTED)


def channels(bench: Workbench) -> Reproduction:
    plain = {f"trained on {kind}": {"trained_on": kind} for kind in _KINDS}
    symmetric = {f"green, {symmetry} (ours)": {"symmetry": symmetry} for symmetry in ("hue3", "hue")}
    results = _measure(bench, {**plain, **symmetric})
    digits = results["MNIST"]["trained on green"]
    clothes = results["Fashion-MNIST"]["trained on green"]
    mixed = results["MNIST"]["trained on one-channel"]
    ours = results["MNIST"]["green, hue3 (ours)"]
    comparisons = {
        "A network trained on green digits fails on other channels": (digits.green, digits.one_channel),
        "A network trained on green clothes fails on other channels": (clothes.green, clothes.one_channel),
        "Training on all channels carries over to mixed pictures": (mixed.three_channels, digits.three_channels),
        "Ours: three hues carry over from green alone": (ours.one_channel, digits.one_channel),
    }
    published = {"trained on green": _PUBLISHED_ON_GREEN, "trained on one-channel": _Accuracies(0.99, 0.99, 0.97)}
    claims = [_claim(bench, text, higher, lower) for text, (higher, lower) in comparisons.items()]
    return Reproduction(_protocol(bench), _tables(results, published), claims)


def channel_norms(bench: Workbench) -> Reproduction:
    results = _measure(bench, {"batch": {}, "layer": {"norm": "layer"}, "instance": {"norm": "instance"}})
    claims = [
        _claim(
            bench,
            f"On {title}, layer norm carries over better than {other} norm",
            higher=by_norm["layer"].one_channel,
            lower=by_norm[other].one_channel,
        )
        for title, by_norm in results.items()
        for other in ("batch", "instance")
    ]
    tables = _tables(results, {"batch": _PUBLISHED_ON_GREEN})
    return Reproduction(f"Trained on green. {_protocol(bench)}", tables, claims)


def channel_architectures(bench: Workbench) -> Reproduction:
    results = _measure(bench, {model: {"model": model} for model in _QUICK_WIDTHS})
    claims = []
    for title, by_model in results.items():
        steadiest = min(by_model.values(), key=lambda each: each.green - each.one_channel)
        text = f"On {title}, every architecture loses accuracy on other channels"
        claims.append(_claim(bench, text, higher=steadiest.green, lower=steadiest.one_channel))
    protocol = f"Trained on green. The choice of architectures is ours. {_protocol(bench)}"
    return Reproduction(protocol, _tables(results, {}), claims)


def channel_confidence(bench: Workbench) -> Reproduction:
    audits = _audits(bench, "mnist")
    outcomes = {kind: audit.unshifted for kind, audit in audits.items()}
    confidence = {kind: [each.confidence_right, each.confidence_wrong] for kind, each in outcomes.items()}
    by_digit = {
        kind: line_through(sorted((int(each.name), each.score) for each in audit.classes))
        for kind, audit in audits.items()
    }
    rise = (outcomes["three-channels"].confidence_wrong or 0) - (outcomes["green"].confidence_wrong or 0)
    _, unfamiliar = by_digit["three-channels"]
    return Reproduction(
        protocol=f"The network trained on green digits. {_protocol(bench)}",
        tables=[Table("Mean confidence by the kind of test picture", ["when right", "when wrong"], confidence)],
        claims=[
            Claim("Wrong answers are more confident on unfamiliar channels", lead=rise, noise=0.05),
            Claim("Some digits survive far better than others", lead=max(unfamiliar) - min(unfamiliar), noise=0.25),
        ],
        charts=[Chart("Accuracy by digit", across="Digit", up="Accuracy", lines=by_digit)],
    )
