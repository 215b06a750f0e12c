from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import iou_batch
from iou_batch.pages.painting import cutouts, marked_image
from iou_batch.pages.view import file_name
from tests.pages.scenes import HOSTILE, hostile, picture_of, scored, two_boxes, write_image
from tests.support import box, cli, rows


def holds(png, part):
    """Whether the file has these very pixels, where its first panel is."""
    whole = cv2.imread(str(png))[..., ::-1]
    height, width, _ = part.shape
    return any(np.array_equal(whole[y : y + height, 16 : 16 + width], part) for y in range(120))


def test_the_command_writes_the_picture_here(demo, tmp_path):
    done = cli("view", demo.path, "hilltop_0_0", cwd=tmp_path)
    assert done.stdout == f"{tmp_path}/view-hilltop_0_0.png\n"
    assert holds(done.stdout.strip(), marked_image(picture_of(demo, "hilltop_0_0")))


def test_a_cutout_is_the_image_through_each_stencil(tmp_path):
    bands = np.random.default_rng(0).integers(1, 255, (3, 64, 64), np.uint8)
    result = two_boxes(tmp_path, image=write_image(tmp_path / "a.tif", bands))
    picture = picture_of(result)
    step, panels = int(picture.canvas.scale), cutouts(picture)
    for panel, left in zip(panels, (10, 14), strict=True):
        stencil = np.zeros((64, 64, 1), np.uint8)
        stencil[10:20, left : left + 10] = 1
        assert np.array_equal(panel[::step, ::step], bands.transpose(1, 2, 0) * stencil)
    assert holds(result.view("a", tmp_path, cutout=True), panels[0])


def test_names_are_safe_and_distinct():
    ids = ["../../etc/x", "a/b", "a_b", "a b", "-rf", "..", "", "東京", "大阪", "x" * 999, HOSTILE]
    names = [file_name(tile_id, cutout=False) for tile_id in ids]
    assert len(set(names)) == len(ids)
    for name in names:
        assert name == Path(name).name
        assert name.isascii() and name.isprintable() and name.startswith("view-")
        assert len(name) < 128


def test_an_unknown_tile_is_named_as_text(tmp_path):
    result = hostile(tmp_path)
    message = cli("view", result.path, "\x1b[2J", status=2, cwd=tmp_path).stderr
    assert "has no tile" in message
    assert "\x1b" not in message
    assert Path(result.view(HOSTILE, tmp_path)).parent == tmp_path


def test_the_file_is_what_its_name_says(demo, tmp_path):
    for name, kind in (("a.jpg", "JPEG"), ("a.JPEG", "JPEG"), ("a.png", "PNG"), ("a", "PNG")):
        with Image.open(demo.view("hilltop_0_0", tmp_path / name)) as image:
            assert image.format == kind
    for name in ("b.tif", "b.pdf"):
        with pytest.raises(iou_batch.InputError, match=r"End its name in \.png or \.jpg"):
            demo.view("hilltop_0_0", tmp_path / name)
    with pytest.raises(iou_batch.InputError, match=r"End its name in \.html"):
        demo.report(tmp_path / "b.png")


def test_all_of_a_long_title_is_drawn(tmp_path):
    ids = [f"{'S2A_MSIL2A_20250331T' * 25}{last}" for last in "12"]
    truth = rows(*[box(1, 1, 9, 9)] * 2, tile_id=ids)
    result = scored(tmp_path, truth, truth, tile_size=16)
    first, second = (cv2.imread(result.view(each, tmp_path)) for each in ids)
    assert (first != second).any()
    assert len(np.unique(first[:100, -12:].reshape(-1, 3), axis=0)) == 1  # a clear margin


def test_an_unknown_class_is_refused(demo, tmp_path):
    with pytest.raises(iou_batch.InputError, match="Did you mean 'pool'"):
        demo.view("hilltop_0_0", tmp_path, class_="pools")


def test_changed_inputs_are_not_drawn(tmp_path):
    result = two_boxes(tmp_path)
    pq.write_table(rows(box(0, 0, 5, 5), box(9, 9, 20, 20)), tmp_path / "predictions.parquet")
    with pytest.raises(iou_batch.InputError, match="inputs have changed"):
        result.view("a", tmp_path / "a.png")
    assert not (tmp_path / "a.png").exists()


def test_an_input_is_not_overwritten(tmp_path):
    result = two_boxes(tmp_path)
    with pytest.raises(iou_batch.InputError, match="is not a PNG"):
        result.view("a", tmp_path / "truth.parquet")
    assert len(pq.read_table(tmp_path / "truth.parquet")) == 1
