"""The encoders of text and images, and the splits, without a server or Keras."""

import io
import math
import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from pgfit.errors import UserError
from pgfit.modules.data import image_files
from pgfit.modules.data.rows import Categorical, Field, Rows, StoredImage
from pgfit.modules.data.spool import Chunk
from pgfit.modules.data.tokens import Texts
from pgfit.modules.deep_learning.training.batches import Augmentation
from pgfit.modules.features import layout, split_by
from pgfit.modules.features.encoders.base import ColumnProfile, Feature, Input, InputSpec
from pgfit.modules.features.encoders.categories import CategorySummary
from pgfit.modules.features.encoders.images import ImageEncoder, ImageSummary
from pgfit.modules.features.encoders.numbers import NumberSummary
from pgfit.modules.features.encoders.text import NgramEncoder, TextSummary
from pgfit.modules.features.encoding import Encoding
from pgfit.modules.features.split import Split, SplitBy, with_draws
from pgfit.modules.features.targets.regression import Regression
from support.media import image_file

seeded = settings(derandomize=True, deadline=None, max_examples=40)
BODY, PHOTO, NUMBER = Field("body", "text"), Field("photo", "image"), Field("n", "number")
CORNER = np.kron([[255, 0], [0, 0], [0, 0]], np.ones((8, 8)))


def pictures(*contents):
    return Rows(len(contents), {PHOTO: Categorical.of([StoredImage(content, "photo") for content in contents])})


def raw_pixels(shape):
    return ImageEncoder(fields=(PHOTO,), shape=shape, center=(0.0,), scale=(1.0,), raw=True)


def test_the_hashes_of_a_stored_model_never_change():
    assert Texts(["Né à"]).ngrams()[1].tolist() == [
        102478,
        124189,
        236769,
        434989,
        471747,
        487810,
        661953,
        745481,
        778418,
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's  GOOD!", "it ' s good !"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("很好ok👍", "很 好 ok 👍"),
        ("Straße", "strasse"),
    ],
)
def test_words_are_found_in_any_script(text, words):
    owners, hashes = Texts(words.split()).words

    assert owners.tolist() == list(range(len(words.split())))
    assert Texts([text]).words[1].tolist() == hashes.tolist()


def text_summary(texts):
    return TextSummary.of(Feature(BODY, "text"), Rows(len(texts), {BODY: Categorical.of(texts)}), None)


@seeded
@given(st.lists(st.none() | st.text(max_size=30) | st.text("ab ", max_size=60), max_size=6))
def test_a_text_encodes_alike_whatever_its_neighbours_and_keeps_its_heaviest_ngrams(texts):
    texts = [*texts, "ab ab", "ab ab"]
    whole = text_summary(texts)
    merged = text_summary(texts[:1]) + text_summary(texts[1:])
    sparse, dense = (NgramEncoder(fields=(BODY,), vocabulary=whole.vocabulary(500), length=n) for n in (6, None))
    rows = Rows(len(texts), {BODY: Categorical.of(texts)})

    together, vectors = sparse.encode(rows), dense.encode(rows)

    assert merged.vocabulary(500) == whole.vocabulary(500)
    np.testing.assert_array_equal(together, np.concatenate([sparse.encode(row) for row in rows.pieces(1)]))
    for (codes, weights), vector in zip(together.reshape(-1, 2, 6), vectors, strict=True):
        np.testing.assert_array_equal(vector[codes[weights > 0].astype(int)], weights[weights > 0])
        np.testing.assert_array_equal(np.sort(weights), np.sort(vector)[-6:])


@pytest.mark.parametrize(
    ("pattern", "different", "copies", "beside_others", "alone"),
    [
        ("The parcel came late on day {}", 100, 1, True, True),
        ("这个产品质量很好{}", 100, 1, True, True),
        ("BIRD HIT THE LEFT WING AT {} FEET", 100, 1, True, True),
        ("Smith{}, Mr. Owen Harris", 100, 1, False, True),
        ("2024-01-01 10:00:{}", 100, 1, False, False),
        ("user{}@example.org", 100, 1, False, False),
        ("neither agree nor disagree with statement {}", 5, 100, False, False),
        ("north east sales region {}", 100, 50, False, False),
    ],
)
def test_sentences_are_told_from_categories_names_and_codes(pattern, different, copies, beside_others, alone):
    summary = CategorySummary(Counter({pattern.format(i): copies for i in range(different)}))
    guessed, stated = (
        ColumnProfile(Feature(BODY, "category", guessed=g), summary, different * copies) for g in (True, False)
    )

    def is_text(column, alone):
        return [own.treatment for own in summary.replacements(column, alone=alone, guessing=True)] == ["text"]

    assert (is_text(guessed, False), is_text(guessed, True)) == (beside_others, alone)
    assert not is_text(stated, True)


@pytest.mark.parametrize(("declared", "fields"), [(1, (NUMBER,)), (2, (NUMBER, BODY)), (None, (NUMBER, BODY))])
def test_a_flat_input_takes_a_text_if_it_counts_it(declared, fields):
    columns = [
        ColumnProfile(Feature(NUMBER), NumberSummary(0, 1, 0, 0, np.arange(2.0)), 2),
        ColumnProfile(Feature(BODY, "text"), text_summary(["a fine day", "a fine night"]), 2),
    ]

    encoding = layout.for_architecture(columns, [InputSpec("x", (declared,), False)], print)

    assert encoding.fields == fields


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture = StoredImage(image_file(CORNER, format, exif=exif), "photo")
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(picture.content))))

    assert image_files.shape_of(picture) == (*upright.shape, 1)
    np.testing.assert_array_equal(image_files.decode(picture, *upright.shape, 1)[..., 0], upright)


@pytest.mark.parametrize(
    ("format", "mode"), [*(("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")), ("JPEG", "CMYK")]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_kind_of_file_gives_the_same_pixels(format, mode, channels):
    file = io.BytesIO()
    deep = Image.fromarray((CORNER * 257).astype(np.uint16))
    (deep if mode == "I;16" else Image.fromarray(CORNER.astype(np.uint8)).convert(mode)).save(file, format)

    decoded = image_files.decode(StoredImage(file.getvalue(), "photo"), 24, 16, channels)

    np.testing.assert_allclose(decoded, np.repeat(CORNER[..., None], channels, -1), atol=2)


def test_what_is_transparent_is_grey():
    files = image_file([[[0, 0, 0, 0], [0, 0, 0, 255]]]), image_file([[7, 0]], mode="P", transparency=7)

    assert raw_pixels((1, 2, 1)).encode(pictures(*files)).tolist() == [[128, 0], [128, 0]]


@seeded
@given(st.sampled_from(["PNG", "JPEG"]), st.integers(0, 400), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_decodes_or_is_refused(format, place, damage):
    file = image_file(np.random.default_rng(0).integers(0, 255, (16, 16)), format)

    try:
        outcome = raw_pixels((4, 4, 3)).encode(pictures(file[:place] + damage + file[place + len(damage) :])).shape
    except UserError as error:
        outcome = error.sqlstate

    assert outcome in ((1, 48), "22000", "54000")


def test_channels_may_come_first_or_last():
    last = np.random.default_rng(0).normal(size=(6, 5, 3))

    encoded = raw_pixels((6, 5, 3)).encode(pictures(last, np.moveaxis(last, -1, 0), last.ravel()))

    np.testing.assert_allclose(encoded, [last.ravel()] * 3, rtol=1e-6)


def test_the_default_size_is_the_typical_one_scaled_down():
    files = [image_file(np.zeros(shape)) for shape in ((50, 100), (200, 400, 3))]

    shards = [ImageSummary.of(Feature(PHOTO, "image", named=True), pictures(file), None) for file in files]

    assert (shards[0] + shards[1]).shape == (32, 64, 3)


def test_small_files_that_encode_to_much_take_little_memory():
    encoding = Encoding((PHOTO,), ("photo",), (Input((512, 512, 3), (raw_pixels((512, 512, 3)),)),))
    rows = Rows(100, {PHOTO: Categorical(np.zeros(100, int), [StoredImage(image_file([[9]]), "photo")])})

    tracemalloc.start()
    encoded = sum(len(encoding.encode(piece)[0]) for piece in encoding.pieces(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert encoded == 100
    assert peak < 100 << 20


def test_scoring_loads_pillow_only_for_images():
    code = "import sys, pgfit.api.scoring.predict_table; sys.exit('PIL' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("flip", "crop", "places"), [(True, False, 2), (False, True, 9), (True, True, 18)])
def test_augmenting_moves_each_row_by_its_number_and_the_seed(flip, crop, places):
    images = np.zeros((300, 12, 12, 1), np.float32)
    images[:, 3, 3] = 1
    chunk, rows = Chunk((images,), (), np.ones(300)), np.arange(300)
    augment = Augmentation(flip=flip, crop=crop, images=((0, 12, 12),))

    moved = augment.apply(chunk, rows, 0, 0).inputs[0]

    assert len(np.unique(moved.reshape(300, -1).argmax(axis=1))) == places
    np.testing.assert_array_equal(augment.apply(chunk[100:], rows[100:], 0, 0).inputs[0], moved[100:])
    assert (augment.apply(chunk, rows, 0, 1).inputs[0] != moved).any()


@seeded
@given(st.lists(st.none() | st.integers(-5, 5), max_size=40), st.booleans(), st.floats(0.01, 0.9))
def test_no_moment_or_group_is_on_both_sides(values, groups, fraction):
    values = np.array([*values, 1, 2], np.float64)
    moment, target = Field("m", "number"), Regression(column="n", type="")
    names = Categorical.of([None if math.isnan(value) else str(value) for value in values])
    rows = with_draws(Rows(len(values), {NUMBER: np.arange(len(values)) / 2, moment: values, BODY: names}), [NUMBER])
    by = SplitBy(groups=(BODY,)) if groups else SplitBy(moment)
    sample = split_by.SampleRanks(Split(target=target, threshold=0, by=by))(rows.pieces(7), None)

    threshold = split_by.choose_threshold(by, sample, fraction, math.inf)
    trained, held = (values[side] for side in Split(target=target, threshold=threshold, by=by).sides(rows))

    assert 0 < len(held) == len(values) - len(trained) < len(values)
    assert set(held).isdisjoint(trained)
    assert not np.isnan(held).any()
    assert groups or np.nanmax(trained) < held.min()
