"""Images in every form that people have them give the same pixels, or an error that names them."""

import numpy as np
import pytest
from PIL import Image

from ritstats.data.messages import describe_rows
from ritstats.deep import ResNet
from ritstats.deep.backbone import Items
from tests.deep.images.make_reference import pictures

COLOUR = pictures(1, 20, 31)[0]
GREY = COLOUR[..., 0]


def items(images):
    column = images
    if isinstance(images, list):
        column = np.empty(len(images), object)
        for row, image in enumerate(images):
            column[row] = image
    return Items([column], describe_rows)


def pixels(images, rows=None, **settings):
    backbone = ResNet(**{"image_size": GREY.shape} | settings).learn(items(images))
    rows = np.arange(len(images)) if rows is None else np.array(rows)
    return backbone.read(items(images)).load(rows)


def saved(image, path, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


@pytest.mark.parametrize("size", [GREY.shape, (9, 7), 100])
@pytest.mark.parametrize("image", [COLOUR, GREY], ids=["colour", "grey"])
def test_every_type_and_container_gives_the_same_pixels(image, size, tmp_path):
    opaque = np.dstack([image, np.full_like(GREY, 255)])
    deep = image.astype(np.uint16) * 257
    arrays = [image, opaque, image / 255, image.astype(np.float32), image.astype(int), deep]
    arrays += [deep.astype(">u2"), opaque / 255, np.atleast_3d(image)]
    files = [saved(image, tmp_path / name) for name in ("a.png", "é b.BMP", "c.tiff")]
    files.append(str(saved(opaque, tmp_path / "opaque.png")))
    if image.ndim == 2:
        files += [saved(deep, tmp_path / f"deep.{kind}") for kind in ("png", "tiff", "pgm")]
        files.append(saved(np.float32(image / 255), tmp_path / "float.tiff"))
    expected = pixels(np.dstack([image] * (3 if image.ndim == 2 else 1))[None], image_size=size)
    for X in [*(a[None] for a in arrays), *([a] for a in arrays), [*files, Image.fromarray(image)]]:
        assert (pixels(X, image_size=size) == expected).all()


def test_palette_bilevel_and_cmyk_files(tmp_path):
    palette = Image.fromarray(COLOUR).quantize(16)
    expected = np.reshape(palette.getpalette(), (-1, 3))[np.asarray(palette)]
    clear = np.where(np.asarray(palette)[..., None] == 3, 255, expected)
    cmyk = Image.frombytes("CMYK", palette.size, np.dstack([255 - COLOUR, 0 * GREY]).tobytes())
    cases = {
        saved(palette, tmp_path / "palette.gif"): expected,
        saved(palette, tmp_path / "clear.png", transparency=3): clear,
        saved(GREY > 99, tmp_path / "bilevel.png"): 255 * (GREY > 99)[..., None],
        saved(cmyk, tmp_path / "cmyk.tiff"): COLOUR,
    }
    for found, wanted in zip(pixels(list(cases)), cases.values(), strict=True):
        assert (found == wanted).all()


def test_transparent_parts_are_laid_on_white():
    image = np.array([[[[10, 20, 30, 0], [0, 100, 255, 51], [10, 20, 30, 255]]]], np.uint8)
    found = pixels(image, image_size=(1, 3))
    assert found[0, 0].tolist() == [[255, 255, 255], [204, 224, 255], [10, 20, 30]]


@pytest.mark.parametrize("kind", ["png", "tiff", "jpg", "mpo"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_photograph_is_turned_upright(kind, orientation, turns, tmp_path):
    upright = np.asarray(Image.fromarray(COLOUR).resize((160, 80)))
    exif = Image.Exif()
    exif[0x0112] = orientation
    # Phones write JPEGs with a second picture inside, which Pillow opens as another format.
    second = {"save_all": True, "append_images": [Image.fromarray(COLOUR)]}
    options = {"jpg": {"quality": 95}, "mpo": {"quality": 95} | second}.get(kind, {})
    path = saved(np.rot90(upright, turns), tmp_path / f"turned.{kind}", exif=exif, **options)
    assert ResNet().learn(items([path])).image_size == (80, 160)
    difference = pixels([path]).astype(int) - pixels([upright])
    assert np.abs(difference).mean() <= (2 if options else 0)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([(28, 28)], (64, 64)),
        ([(1, 1), (90, 70), (500, 400)], (90, 70)),
        ([(480, 640)], (194, 259)),
    ],
)
def test_the_default_size_follows_the_training_images(sizes, expected):
    images = [np.full(size, 200, np.uint8) for size in sizes]
    found = pixels(images, image_size=None)
    assert found.shape == (len(sizes), *expected, 3)
    assert (found == 200).all()


def test_a_batch_keeps_the_order_and_repeats_of_its_rows():
    images, rows = pictures(5, 100, 100), [4, 0, 4, 2, 0, 0]
    assert (pixels(list(images), rows, image_size=100) == images[rows]).all()


def test_a_dark_float_image_is_read_on_the_scale_of_the_others():
    assert pixels([np.ones(GREY.shape), 1.0 * GREY])[0].max() == 1


def test_a_dark_float_image_alone_is_read_on_the_scale_of_the_fit():
    images = np.stack([np.full((8, 8), value) for value in (200.0, 20.0)])
    backbone = ResNet.from_json(ResNet().learn(items(images)).to_json())
    assert (backbone.read(items(images[1:])).load(np.array([0])) == 20).all()


def test_twelve_bit_images_need_their_range():
    scan = np.rint(GREY / 255 * 4095).astype(np.uint16)[None]
    with pytest.raises(ValueError, match=r"5% of white.*pixel_range=\(0, 4095\)"):
        pixels(scan)
    assert (pixels(scan, pixel_range=(0, 4095)) == pixels(GREY[None])).all()
    assert (pixels(GREY[None] - 1000.0, pixel_range=(-1000, -745)) == pixels(GREY[None])).all()
    assert (pixels(COLOUR[None], pixel_range=(0, 51))[0] == 5 * np.minimum(COLOUR, 51)).all()


def test_all_unreadable_files_are_named_before_training(tmp_path):
    good = saved(pictures(1, 200, 200)[0], tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:3000])
    (tmp_path / "text.png").write_text("no image")
    (tmp_path / "empty.png").touch()
    bad = [tmp_path / name for name in ("cut.jpg", "text.png", "empty.png", "absent.png", "")]
    with pytest.raises(ValueError, match="Cannot read 5 images, in rows 1, 2, 3, 4, 5") as error:
        ResNet().learn(items([good, *bad, good]))
    assert all(f"  {path}: " in str(error.value) for path in bad)
    with pytest.raises(ValueError, match=r"(?s)in row 1\..*cut\.jpg: .*truncated"):
        ResNet().read(items([good, bad[0]])).load(np.arange(2))


def test_a_wrong_folder_is_refused_without_trying_every_row():
    with pytest.raises(ValueError, match=r"(?s)513 images of the 513 tried.*No such file"):
        ResNet().learn(items([f"absent/{row}.jpg" for row in range(5000)]))


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (COLOUR, r"one colour image\. Give \[X\]"),
        (np.moveaxis(COLOUR, 2, 0)[None], "moveaxis"),
        ([GREY, GREY / 128 - 1], r"row 1: pixels run from -.*pixel_range"),
        ([GREY / 100], r"outside 0 to 1;"),
        ([GREY.astype(int) * 16], r"outside 0 to 255;"),
        ([GREY, np.where(GREY > 99, np.nan, 0.5)], "row 1: some pixels are NaN"),
        ([GREY, 3.5], "row 1: got float, not a path"),
        ([GREY[:0]], r"shape \(0, 31\)"),
    ],
)
def test_what_is_no_image_is_refused(images, message):
    with pytest.raises(ValueError, match=message):
        pixels(images)


@pytest.mark.parametrize(
    "settings",
    [
        {"depth": 34},
        {"pretrained": 1},
        {"frozen": True, "pretrained": False},
        {"frozen": "no"},
        {"image_size": 0},
        {"image_size": (8, 8, 3)},
        {"augment": "rotate"},
        {"pixel_range": (5, 5)},
        {"pixel_range": 255},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ResNet(**settings)
