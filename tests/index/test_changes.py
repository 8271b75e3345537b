"""What an update keeps, moves and removes."""

import os
import shutil
from pathlib import Path

import pytest

from ernie_vil_ft import open_index
from ernie_vil_ft.formats import index_table
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.index.changes import is_deleted
from ernie_vil_ft.index.reader import open_table
from support import SAMPLE_DATA, codes_of, command, posix_only, warned, write_text


def rows():
    return {Path(entry.path).stem: entry for entry in open_table(Path("index")).entries([], 99)}


def keys():
    return {name: entry.key for name, entry in rows().items()}


def counts(*words):
    result = command("embed", *words)
    return result["rows"], result["encoded"], result["removed"]


def edit(path, old, new):
    write_text(path, Path(path).read_text(encoding="utf-8").replace(old, new))


def withdraw(path, word):
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    write_text(path, "\n".join(line for line in lines if word not in line))


@pytest.fixture
def photos(trained):
    for name in ("太阳", "小鱼"):
        Path("photos", name).mkdir(parents=True)
        for number in (1, 2):
            shutil.copy(SAMPLE_DATA / name / f"0{number}.png", f"photos/{name}/{name}{number}.png")
    command("embed", "photos", "--model", trained[1])


def test_a_moved_shop_keeps_its_keys_and_takes_its_new_prices(catalog, trained):
    before = keys()
    Path("shop").rename("moved")
    edit("moved/catalog.csv", ",10,", ",11,")
    withdraw("moved/catalog.csv", "太阳")
    assert counts("moved/catalog.csv") == (9, 0, 3)
    assert rows()["小鱼1"].cells["price"] == "11" and keys().items() < before.items()
    assert codes_of(open_index().search, like=before["太阳1"]) == ["index-row-not-found"]
    command("embed", "moved/catalog.csv", "--overwrite", "--model", trained[1])
    assert keys().items() < before.items()
    assert open_index().search(like=before["房子2"])["results"][0]["id"] == "房子2"


@posix_only
def test_a_shop_that_left_a_link_at_its_old_place_has_moved(catalog):
    Path("shop").rename("moved")
    Path("shop").symlink_to("moved")
    edit(catalog, ",10,", ",11,")
    withdraw(catalog, "太阳")
    assert counts("moved/catalog.csv") == (9, 0, 3)
    assert rows()["小鱼1"].cells["price"] == "11"


def test_a_key_does_not_pass_to_another_product(catalog):
    before = keys()
    edit(catalog, "B-2", "C-3")
    assert counts(catalog) == (12, 0, 3)
    assert not {keys()[f"房子{number}"] for number in (1, 2, 3)} & set(before.values())


def test_a_newer_table_of_the_same_products_replaces_their_rows(catalog):
    edit(shutil.copy(catalog, "shop/june.csv"), ",10,", ",11,")
    assert counts("shop/june.csv") == (12, 0, 0)
    assert rows()["小鱼1"].cells["price"] == "11"


def test_the_texts_and_the_pictures_of_a_table_do_not_replace_each_other(catalog):
    assert counts(catalog, "--among", "texts", "--prune") == (24, 12, 0)
    assert counts(catalog, "--prune") == (24, 0, 0)
    Path("shop").rename("moved")
    assert counts("moved/catalog.csv", "--among", "texts") == (24, 0, 0)
    assert counts("moved/catalog.csv") == (24, 0, 0)


def test_a_column_that_is_gone_is_unknown_and_a_new_one_is_known(catalog):
    edit(catalog, "price", "cost")
    command("embed", catalog)
    assert codes_of(open_index().search, "太阳", where="price<10") == ["index-column-unknown"]
    assert len(open_index().search("太阳", where="cost<10")["results"]) == 3


def test_a_moved_folder_keeps_one_row_a_photo_and_its_old_place_can_be_used_again(photos):
    before = keys()
    Path("photos").rename("moved")
    shutil.copy(SAMPLE_DATA / "房子" / "01.png", "moved/太阳/太阳1.png")
    assert counts("moved") == (4, 1, 0)
    assert keys() == before and all(os.path.exists(entry.path) for entry in rows().values())
    Path("photos/太阳").mkdir(parents=True)
    shutil.copy(SAMPLE_DATA / "松树" / "01.png", "photos/太阳/太阳1.png")
    command("embed", "photos")
    assert len({entry.key for entry in open_table(Path("index")).entries([], 99)}) == 5


def test_a_deleted_folder_is_removed(photos):
    shutil.rmtree("photos/太阳")
    assert counts("photos") == (2, 0, 2)


@pytest.mark.parametrize("left", ["an empty folder", pytest.param("a dead link", marks=posix_only)])
def test_an_unplugged_drive_removes_nothing_until_it_is_pruned(photos, left):
    shutil.rmtree("photos/太阳")
    if left == "an empty folder":
        Path("photos/太阳").mkdir()
    else:
        Path("photos/太阳").symlink_to("nowhere")
    result = command("embed", "photos")
    assert result["rows"] == 4 and warned(result, "2 files", "--prune")
    assert counts("photos", "--prune") == (2, 0, 2)


def test_a_file_whose_mount_is_gone_is_not_known_to_be_deleted():
    write_text("media/other.txt", "")
    entry = Entry(os.path.abspath("media/drive/a.png"), "image", "a")
    assert is_deleted(entry) and not is_deleted(entry._replace(mount=os.path.abspath("media/drive")))


@posix_only
def test_a_folder_that_cannot_be_read_removes_nothing(photos):
    # A loop of links stops root too, which permissions do not.
    shutil.rmtree("photos/太阳")
    Path("photos/太阳").symlink_to("太阳")
    assert counts("photos") == (4, 0, 0)


def test_a_catalogs_rows_follow_its_cells_while_their_pictures_cannot_be_reached(catalog):
    Path("shop/drive").mkdir()
    Path("shop/images/小鱼1.png").rename("shop/drive/小鱼1.png")
    edit(catalog, "images/小鱼1", "drive/小鱼1")
    assert counts(catalog) == (12, 0, 0)
    Path("shop/drive/小鱼1.png").unlink()
    edit(catalog, ",10,", ",11,")
    assert counts(catalog) == (12, 0, 0) and rows()["小鱼1"].cells["price"] == "11"
    assert counts(catalog, "--prune") == (11, 0, 1)


def test_prune_needs_no_paths_and_may_leave_nothing(photos):
    shutil.rmtree("photos")
    assert counts("--prune") == (0, 0, 4)
    assert command("search", "太阳")["results"] == []


def test_a_reader_keeps_its_version_and_old_ones_are_deleted_in_time(catalog, monkeypatch):
    reader = open_table(Path("index"))
    for name in ("太阳", "小鱼"):
        withdraw(catalog, name)
        command("embed", catalog)
    assert len(reader.entries([], 99)) == 12
    versions = Path("index/index.lancedb/rows.lance/_versions")
    before = set(versions.glob("*.manifest"))
    monkeypatch.setattr(index_table, "_SECONDS_FOR_READERS", 0)
    reader = open_table(Path("index"))
    withdraw(catalog, "房子")
    command("embed", catalog)
    assert before - set(versions.glob("*.manifest")) and len(reader.entries([], 99)) == 6
