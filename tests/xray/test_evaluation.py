import pytest

from tbscreen.cli.main import main as station
from tbscreen.station.home import Home
from tbscreen_export.main import main
from tbscreen_export.signing import public_key, write_bundle
from tbscreen_export.xray.catalogue import labelled_films
from tests.support import json_lines, refusal, run
from tests.xray.films import drawn_chest, encoded, lenient_bundle


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Four clear and four shadowed films, and a blank one among the latter."""
    folder = tmp_path_factory.mktemp("clinic")
    for seed in range(8):
        path = folder / "films" / ("Normal", "TB")[seed % 2] / f"{seed}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(drawn_chest(seed, shadow=seed % 2)))
    (folder / "films" / "TB" / "blank.png").write_bytes(encoded(drawn_chest() * 0))
    for name, threshold in (("lenient", 0), ("strict", 100)):
        bundle, _ = lenient_bundle(threshold)
        write_bundle(folder / f"{name}.zip", bundle.manifest, bundle.files)
    return folder


def test_evaluation_counts_refused_films_apart(folder):
    (found,) = json_lines(
        main,
        "xray",
        "evaluate",
        folder / "films",
        "--bundle",
        folder / "lenient.zip",
        "--roc",
        folder / "roc.png",
    )
    assert (found["films"], found["with_tb"], found["refused_with_tb"]) == (8, 4, 1)
    assert [found[name]["value"] for name in ("auc", "sensitivity", "specificity")] == [1, 1, 0]
    assert found["npv"] is None
    assert (folder / "roc.png").read_bytes().startswith(b"\x89PNG")


def test_a_bundle_does_not_differ_from_itself(folder):
    (found,) = json_lines(main, "xray", "compare", folder / "films", *[folder / "lenient.zip"] * 2)
    assert found["delong_p"] == 1


@pytest.mark.parametrize("aim", [("--sensitivity", 1), ("--budget", 0.5, "--unlabelled")])
def test_a_sites_threshold_is_installed_and_used_by_the_station(folder, tmp_path, aim):
    out, data = tmp_path / "site.zip", ("--data", tmp_path / "station")
    json_lines(
        main,
        "xray",
        "threshold",
        folder / "films",
        "--bundle",
        folder / "strict.zip",
        *aim,
        "--out",
        out,
    )
    Home(tmp_path / "station").accepted_keys.accept(public_key())
    assert run(station, "bundle", "install", out, *data).exit_code == 0
    lines = json_lines(station, "xray", folder / "films", *data)
    assert [line["refer"] for line in lines] == [False] * 4 + [True] * 4 + [None]


@pytest.mark.parametrize("aim", [("--sensitivity", 0.95), ("--budget", 0.5)])
def test_a_handful_of_films_cannot_raise_the_threshold(folder, tmp_path, aim):
    choice = ("--bundle", folder / "lenient.zip", "--out", tmp_path / "site.zip")
    assert "Add films" in refusal(main, "xray", "threshold", folder / "films", *aim, *choice)
    assert not (tmp_path / "site.zip").exists()


def test_labels_read_the_same_however_they_were_typed_or_saved(tmp_path):
    (tmp_path / "radios e\u0301te\u0301").mkdir()
    for name in "ab":
        (tmp_path / "radios e\u0301te\u0301" / f"{name}.png").touch()
    rows = "radios été\\a.png;1,00;Kayes.;7\nradios été/b.png;No;KAYES;7,0\n"
    (tmp_path / "labels.csv").write_bytes(f"File;TB;Site;Patient ID\n{rows}".encode())
    entries = labelled_films(tmp_path / "labels.csv", ["kayes"])
    assert [(entry.tb, entry.patient) for entry in entries] == [(True, "7"), (False, "7")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("films/TB/1.png,1,a\nfilms/TB/9.png,0,a", "line 3: there is no file"),
        ("films/TB/1.png,1,a\nfilms/TB/1.png,0,a", "listed twice"),
        ("films/TB/1.png,maybe,a", "'tb' is 'maybe'"),
        ("films/TB/1.png,1,b", "no film from the site"),
        ("films/TB/1.png,1,a\nfilms/TB/none.png,0,b", "at least two of each"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(folder, rows, cause):
    (folder / "labels.csv").write_text(f"file,tb,site\n{rows}\n")
    assert cause in refusal(main, "xray", "evaluate", folder / "labels.csv", "--site", "a")
