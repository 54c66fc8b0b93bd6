"""Small images and texts with a known cause."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def image_file(pixels, format="PNG", mode=None, **options):
    image, file = Image.fromarray(np.asarray(pixels, np.uint8)), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def bomb(width, height):
    """A PNG file of a few bytes whose header claims that size."""
    file = image_file([[0]])
    header = b"IHDR" + struct.pack("!II", width, height) + file[24:29]
    return file[:12] + header + struct.pack("!I", zlib.crc32(header)) + file[33:]


def bar(random, upright, height=12, width=12):
    """A bright bar at a random place on a noisy ground."""
    pixels, place = random.integers(0, 80, (height, width)), random.integers(1, min(height, width) - 3)
    (pixels.T if upright else pixels)[place : place + 2] = 230
    return pixels


def review(random, good):
    words = random.choice(["the", "room", "staff", "was", "and", "we", "stayed", "hotel", "very", "at"], 8).tolist()
    verdicts = ["lovely", "superb", "spotless"] if good else ["dirty", "awful", "noisy"]
    words.insert(random.integers(9), random.choice(verdicts))
    return " ".join(words).capitalize() + "."
