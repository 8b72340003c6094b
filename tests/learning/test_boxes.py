import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbscreen.core.errors import BadInput
from tbscreen_export.boxes import read_boxed_set, read_voc
from tests.support import public_data

HEADER = "file,xmin,ymin,xmax,ymax\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("a/1.png", "a/2.png", "b/1.png", "b/only.png", "a/._1.png", "a/Thumbs.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def voc(*objects, tag="name"):
    items = "".join(
        f"<object><{tag}>{name}</{tag}><bndbox><xmin>{a}</xmin><ymin>{b}</ymin>"
        f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for name, (a, b, c, d) in objects
    )
    return f"<annotation>{items}</annotation>"


def summary(marked):
    return {"/".join(f.path.parts[-2:]): f.boxes.tolist() for f in marked.fields}


def test_a_picture_without_a_row_is_unmarked_and_one_with_empty_corners_is_clean(folder):
    (folder / "boxes.csv").write_text(f"{HEADER}a/1.png,1,2,3,4\na/1.png,1,2,3,4\nb/1.png,,,,\n")
    marked = read_boxed_set(folder)
    assert summary(marked) == {"a/1.png": [[1, 2, 3, 4]], "b/1.png": []}
    assert [path.name for path in marked.unmarked] == ["2.png", "only.png"]
    assert len({field.group for field in marked.fields}) == 2


def test_a_table_saved_on_windows_names_the_same_pictures(folder):
    rows = "\ufeffFile;Xmin;Ymin;Xmax;Ymax\r\nC:\\scans\\B\\1.PNG;1,5;2;3;4\r\nonly.png;1;2;3;4\r\n"
    (folder / "boxes.csv").write_text(rows, encoding="utf-8")
    expected = {"b/1.png": [[1.5, 2, 3, 4]], "b/only.png": [[1, 2, 3, 4]]}
    assert summary(read_boxed_set(folder)) == expected


def test_a_table_of_several_splits_gives_only_the_chosen_folders_boxes(folder):
    (folder / "all.csv").write_text(f"{HEADER}a/1.png,1,2,3,4\nb/1.png,5,6,7,8\n")
    assert summary(read_boxed_set(folder / "a", folder / "all.csv")) == {"a/1.png": [[1, 2, 3, 4]]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.png,1,2,3,4", "several pictures"),
        ("gone.png,1,2,3,4", "no picture"),
        ("a/1.png,3,2,3,4", "no area"),
        ("a/1.png,1,2,,4", "'xmax' is empty"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(folder, row, cause):
    (folder / "boxes.csv").write_text(HEADER + row)
    with pytest.raises(BadInput, match=f"line 2: .*{cause}"):
        read_boxed_set(folder)


def test_groups_come_from_a_table_that_must_name_every_marked_picture(folder):
    (folder / "boxes.csv").write_text(f"{HEADER}a/1.png,1,2,3,4\na/2.png,1,2,3,4\n")
    (folder / "runs.csv").write_text("file,capture_run\na/1.png,7\na/2.png,8\n")
    assert [f.group for f in read_boxed_set(folder, groups=folder / "runs.csv").fields] == [
        "7",
        "8",
    ]
    (folder / "runs.csv").write_text("file,capture_run\na/1.png,7\n")
    with pytest.raises(BadInput, match="has no row for"):
        read_boxed_set(folder, groups=folder / "runs.csv")


def test_boxes_of_several_classes_are_never_all_taken_for_bacilli(folder):
    (folder / "a/1.xml").write_text(voc(("TB", (1, 2, 3, 4)), ("debris", (5, 6, 7, 8))))
    with pytest.raises(BadInput, match="several classes"):
        read_boxed_set(folder)
    assert summary(read_boxed_set(folder, label="tb")) == {"a/1.png": [[1, 2, 3, 4]]}


@given(
    st.lists(st.tuples(*[st.integers(0, 99)] * 2, *[st.integers(100, 999)] * 2), max_size=5),
    st.sampled_from(["name", "label"]),
)
def test_voc_files_give_back_their_boxes_under_either_tag(tmp_path_factory, boxes, tag):
    path = tmp_path_factory.getbasetemp() / "field.xml"
    path.write_text(voc(*(("AFB", box) for box in boxes), tag=tag))
    assert read_voc(path) == [("afb", box) for box in boxes]


@pytest.mark.parametrize(
    "content",
    ["<annotation><object>", "<html/>", voc(("tb", (1, 2, "inf", 4))), voc(("tb", "abcd"))],
)
def test_a_broken_voc_file_is_refused_by_name(folder, content):
    (folder / "a/1.xml").write_text(content)
    with pytest.raises(BadInput, match=r"1\.xml"):
        read_boxed_set(folder)


def test_the_published_voc_files_agree_with_the_published_table():
    data = public_data("smear-zn")
    table = {
        f.path.name: f.boxes for f in read_boxed_set(data / "train", data / "boxes.csv").fields
    }
    published = read_boxed_set(data / "as-published").fields
    assert len(published) == 4
    assert all(field.boxes.tolist() == table[field.path.name].tolist() for field in published)
