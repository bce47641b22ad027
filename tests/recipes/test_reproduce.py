import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import hueproof
from hueproof.recipes.catalogue import RECIPES
from hueproof.recipes.reproduce import reproduce_each
from hueproof.recipes.seeds import judged, over_seeds
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table
from hueproof.training import Run


@pytest.fixture(autouse=True)
def only_the_recipes(monkeypatch):
    """Compiled loops and the page of each run have their own tests, and would take most of the time here."""
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    monkeypatch.setattr("hueproof.workflows.training.write_run", lambda run: None)


@pytest.fixture(scope="module")
def camelyon(tmp_path_factory):
    """Eight patches from each of five hospitals, laid out as WILDS has them."""
    root = tmp_path_factory.mktemp("data") / "camelyon17_v1.0"
    lines = [",patient,node,x_coord,y_coord,tumor,slide,center,split"]
    for number in range(40):
        hospital, slide = number // 8, f"patient_{number // 8 * 20:03}_node_4"
        (root / "patches" / slide).mkdir(parents=True, exist_ok=True)
        patch = Image.new("RGB", (96, 96), (200 - 90 * (number % 2), 40 * hospital, 180))
        patch.save(root / "patches" / slide / f"patch_{slide}_x_{32 * number}_y_96.png")
        lines.append(
            f"{number},{hospital * 20:03},4,{32 * number},96,{number % 2},{hospital},{hospital},{int(number % 8 == 7)}"
        )
    (root / "metadata.csv").write_text("\n".join(lines))
    return root


def test_camelyon_is_split_by_hospital(camelyon):
    data = hueproof.load_data(camelyon)
    pixels = {
        name: np.stack(list(part.map(lambda _, image: image.getpixel((0, 0))))) for name, part in data.splits.items()
    }
    assert {name: set(x[:, 1] // 40) for name, x in pixels.items()} == {
        "train": {0, 3, 4},
        "validation": {1},
        "test": {2},
    }
    assert [len(x) for x in pixels.values()] == [21, 8, 8] and "(3)" in data.notes()[0]
    assert np.array_equal(data.splits["test"].labels, pixels["test"][:, 0] < 150)


def check(result):
    document = json.loads(Path(result.report).with_suffix(".json").read_text())
    assert document["claims"] and all(
        len(row) == len(x["columns"]) for x in document["tables"] for row in x["rows"].values()
    )
    assert result.tables[0].title.replace("'", "&#39;") in Path(result.report).read_text()


def test_an_interrupted_recipe_finds_its_runs_again(camelyon, tmp_path, monkeypatch):
    def reproduce():
        return hueproof.reproduce("camelyon17", "smoke", tmp_path, data=camelyon.parent, device="cpu")

    def weights():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("model.safetensors")}

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Workbench, "audit", mock.Mock(side_effect=KeyboardInterrupt))
        reproduce()
    written = weights()
    check(first := reproduce())
    assert reproduce() == first
    assert len(written) == 6 and written == weights()


@pytest.mark.parametrize("module", sorted({entry.module for entry in RECIPES.values()}))
def test_every_recipe_runs_for_a_step(module, real_data, tmp_path, monkeypatch):
    monkeypatch.setattr("hueproof.workflows.training.batch_size_for", lambda *_: 2)  # for the table of timings
    tested_apart = ("camelyon17", "pb-lite")
    names = [name for name, entry in RECIPES.items() if entry.module == module and name not in tested_apart]
    for result in list(reproduce_each(names, "smoke", tmp_path, data=real_data)):  # later ones keep earlier pages
        check(result)


def test_the_boundary_recipe_runs(real_data, tmp_path, monkeypatch):
    monkeypatch.delenv("HUEPROOF_COMPILE")  # scoring in plain Python takes longer than compiling
    check(result := hueproof.reproduce("pb-lite", "smoke", tmp_path, data=real_data))
    assert result.tables[0].rows["learned"][0] > result.tables[0].rows["sobel"][0]


def test_a_users_folder_is_refused_and_a_failure_leaves_nothing(camelyon, tmp_path):
    with pytest.raises(hueproof.InputError, match="needs a folder vcor"):
        hueproof.reproduce("car-averages", "smoke", tmp_path / "new" / "out", data=camelyon.parent)
    assert not list(tmp_path.iterdir())
    (tmp_path / "smoke").mkdir()
    (tmp_path / "smoke" / "camelyon17.json").write_text("mine")
    with pytest.raises(hueproof.InputError, match="is not empty"):
        hueproof.reproduce("camelyon17", "smoke", tmp_path, data=camelyon.parent)
    assert [path.read_text() for path in (tmp_path / "smoke").iterdir()] == ["mine"]


@pytest.mark.parametrize("seed", range(20))
def test_a_verdict_is_that_of_students_test_over_the_seeds(seed):
    random = np.random.default_rng(seed)
    leads = random.normal(random.normal(), 0.5, random.integers(2, 7)).tolist()
    is_clear = stats.ttest_1samp(leads, 0).pvalue < 0.05
    expected = ("held" if np.mean(leads) > 0 else "failed") if is_clear else "cannot be told"
    assert judged([Claim("", lead) for lead in leads]).verdict == expected


def test_one_seed_or_a_few_shared_pictures_settle_nothing():
    assert str(judged([Claim("It is so", 0.5)])) == "Cannot be told: It is so (+50.0% from one seed)"
    assert judged([Claim("", lead, noise=0.2) for lead in (0.1, 0.101, 0.099)]).verdict == "cannot be told"


def test_tables_and_charts_hold_the_means_over_seeds():
    def result(value):
        lines = {"sweep": ([0, 1], [0, value]), "curve": ([value], [value])}
        return Reproduction("", [Table("", ["ours", "theirs"], {"row": [value, None]})], [], [Chart("", "", "", lines)])

    merged = over_seeds([result(1), result(2)])
    assert merged.tables[0].rows == {"row": [1.5, None]}
    assert merged.charts[0].lines == {"sweep": ([0, 1], [0, 1.5]), "curve": ([1], [1])}


def test_each_seed_has_its_own_runs(camelyon, tmp_path):
    result = hueproof.reproduce("camelyon17", "smoke", tmp_path, seed=4, seeds=2, data=camelyon.parent)
    check(result)
    assert all(len(claim.leads) == 2 and claim.noise is not None for claim in result.claims)
    assert {Run.open(path.parent).settings.seed for path in tmp_path.rglob("model.safetensors")} == {4, 5}
    with pytest.raises(hueproof.InputError, match="seeds must be at least 1"):
        hueproof.reproduce("camelyon17", "smoke", tmp_path, seeds=0)
