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
_STUDY_NETWORK = "vgg-keras"
_QUICK_WIDTHS = {_STUDY_NETWORK: 16, "resnet18": 16, "resnext29": 4, "densenet40": 8}


class _Accuracies(NamedTuple):
    """One network's, on each kind of test picture."""

    green: float
    one_channel: float
    three_channels: float

    @property
    def on_other_channels(self) -> float:
        return (self.one_channel + self.three_channels) / 2


_PUBLISHED_ON_GREEN = _Accuracies(0.99, 0.40, 0.21)
_Results = dict[str, dict[str, _Accuracies]]  # by data set, and then by network


def _data(bench: Workbench, name: str, kind: Channels) -> Data:
    grey = bench.reduced(name, bench.standard(name), train=3000, test=1000)
    return bench.once((name, kind), lambda: in_channels(grey, kind))


def _epochs(bench: Workbench) -> int:
    return bench.pick(quick=3, thorough=12, paper=50)


def _audits(
    bench: Workbench, name: str, trained_on: Channels = "green", model: str = _STUDY_NETWORK, **settings: Any
) -> dict[str, AuditResult]:
    """A network that was trained on one kind of picture, on each of the three."""
    narrowed = bench.pick(quick={"batch_size": 32, "width": _QUICK_WIDTHS[model]}, paper={})
    data = _data(bench, name, trained_on)
    run = bench.train(data, model=model, augment="none", epochs=_epochs(bench), **narrowed, **settings)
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
        quick=f"Narrower networks, for {_epochs(bench)} epochs on 3,000 pictures, tested on 1,000. The study trains "
        "for 50 epochs on all.",
        paper="50 epochs, scored with the last weights; the study keeps those that are best on validation.",
    )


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
    claims = [Claim(text, lead=higher - lower) for text, (higher, lower) in comparisons.items()]
    return Reproduction(_protocol(bench), _tables(results, published), claims)


def channel_norms(bench: Workbench) -> Reproduction:
    networks = {
        "batch": {},
        "layer": {"norm": "pixel"},  # which is what Keras calls layer norm
        "layer, over the whole picture": {"norm": "layer"},
        "instance": {"norm": "instance"},
    }
    results = _measure(bench, networks)
    claims = [
        Claim(
            f"On {title}, layer norm carries over better than {other} norm",
            lead=by_norm["layer"].on_other_channels - by_norm[other].on_other_channels,
        )
        for title, by_norm in results.items()
        for other in ("batch", "instance")
    ]
    tables = _tables(results, {"batch": _PUBLISHED_ON_GREEN})
    remark = "Trained on green. As in Keras, each norm follows its ReLU, and layer norm is over each pixel's channels."
    return Reproduction(f"{remark} {_protocol(bench)}", tables, claims)


def channel_architectures(bench: Workbench) -> Reproduction:
    results = _measure(bench, {model: {"model": model} for model in _QUICK_WIDTHS})
    claims = []
    for title, by_model in results.items():
        steadiest = min(by_model.values(), key=lambda each: each.green - each.one_channel)
        text = f"On {title}, every architecture loses accuracy on other channels"
        claims.append(Claim(text, lead=steadiest.green - steadiest.one_channel))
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
            Claim("Wrong answers are more confident on unfamiliar channels", lead=rise),
            Claim("Some digits survive over 25 points better than others", max(unfamiliar) - min(unfamiliar) - 0.25),
        ],
        charts=[Chart("Accuracy by digit", across="Digit", up="Accuracy", lines=by_digit)],
    )
