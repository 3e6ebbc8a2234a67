"""MNIST's handwritten digits: from a folder, from the web, or the sample in this package."""

import hashlib
import http.client
import io
import itertools
import os
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.files import write_atomically
from tcutils.nn import idx
from tcutils.nn.data import Dataset

MEAN, STD = 0.1307, 0.3081  # of the training set's pixels, on a scale of 0 to 1
SAMPLE = Path(__file__).with_name("sample")
MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist"
# The MD5 of each file when unpacked, which is the same however it was packed.
CHECKSUMS = {
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
_MAX_DOWNLOAD_BYTES = 2**26
_PATIENCE_SECONDS = 30


class MNIST(Dataset):
    """Pairs of a 28 × 28 image and its digit. With no `root`, those of the sample."""

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        *,
        download: bool = False,
    ) -> None:
        if download and root is None:
            raise ValueError("a download needs a folder to keep the files in")
        folder = SAMPLE if root is None else Path(root).expanduser()
        if folder.is_file():
            raise NotADirectoryError(f"{folder} is a file: name the folder that has MNIST's files")
        if not download and not folder.exists():
            raise FileNotFoundError(f"there is no folder {folder}")
        part = "train" if train else "t10k"
        images_path, images = _load(folder, f"{part}-images-idx3-ubyte", download)
        labels_path, labels = _load(folder, f"{part}-labels-idx1-ubyte", download)
        if images.shape[1:] != (28, 28):
            raise ValueError(f"{images_path} has the shape {images.shape}, not 28 × 28 images")
        if labels.ndim != 1:
            raise ValueError(f"{labels_path} has the shape {labels.shape}, not a list of labels")
        if labels.max() > 9:
            raise ValueError(f"{labels_path} has the label {labels.max()}, which is not a digit")
        if len(images) != len(labels):
            raise ValueError(
                f"{images_path} has {len(images):,} images, "
                f"but {labels_path} has {len(labels):,} labels"
            )
        self.data, self.targets, self.transform = images, labels.astype(np.int64), transform

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = self.data[index].copy()  # a transform may work in place
        return self.transform(image) if self.transform else image, int(self.targets[index])


def normalised(images: npt.NDArray[np.uint8]) -> npt.NDArray[np.float32]:
    """What ToTensor and Normalize(MEAN, STD) give, for many images at once: (count, 1, 28, 28)."""
    return np.asarray((images[..., None, :, :] / np.float32(255) - MEAN) / STD, np.float32)


def _load(folder: Path, name: str, download: bool) -> tuple[Path, npt.NDArray[np.uint8]]:
    # The name with a dot is the one inside the archives, and torchvision adds two folders.
    ways = itertools.product(
        ("", "raw", "MNIST/raw"), (name, name.replace("-idx", ".idx")), ("", ".gz")
    )
    places = (folder / inner / (stem + ending) for inner, stem, ending in ways)
    if (path := next(filter(Path.is_file, places), None)) is None:
        if not download:
            raise FileNotFoundError(f"there is no {name} or {name}.gz in {folder}")
        write_atomically(path := folder / f"{name}.gz", _fetch(name))
    with path.open("rb") as file:
        array = idx.read(file, path)
    known = _recognise(array)
    if known not in (name, None):
        raise ValueError(f"{path} has the wrong name: it holds MNIST's {known}")
    if download and known is None:
        raise ValueError(f"{path} does not have MNIST's checksum. Remove it to download it again.")
    return path, array


def _fetch(name: str) -> bytes:
    url = f"{MIRROR}/{name}.gz"
    try:
        with urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise OSError(
            f"cannot download {url}: {error}. Put a copy of that file in the folder instead."
        ) from error
    if _recognise(idx.read(io.BufferedReader(io.BytesIO(content)), url)) != name:
        raise ValueError(f"{url} does not have MNIST's checksum, so it was not kept")
    return content


def _recognise(array: npt.NDArray[np.uint8]) -> str | None:
    """Which of MNIST's own files this is, if any."""
    checksum = hashlib.md5(idx.encode(array), usedforsecurity=False).hexdigest()
    return next((name for name, known in CHECKSUMS.items() if known == checksum), None)
