"""Published data sets by name: from a local folder if there is one, else downloaded."""

import os
from pathlib import Path
from typing import NamedTuple

from esbounds.common.files import user_path
from esbounds.data.cifar import ARCHIVE, read_cifar_folder
from esbounds.data.dataset import Dataset
from esbounds.data.idx import read_idx_folder
from esbounds.errors import InputError

_TIMEOUT_SECONDS = 5


class Published(NamedTuple):
    url: str
    sha256: dict[str, str]
    debian_folder: Path | None = None


# Addresses and checksums as TensorFlow Datasets records them.
PUBLISHED = {
    "mnist": Published(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "train-images-idx3-ubyte.gz": (
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
            ),
            "train-labels-idx1-ubyte.gz": (
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
            ),
        },
    ),
    "fashion-mnist": Published(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": (
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
        },
        debian_folder=Path("/usr/share/datasets/fashion-mnist"),
    ),
    "cifar-10": Published(
        "https://www.cs.toronto.edu/~kriz/",
        {ARCHIVE: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ),
}


def read_named(name: str) -> Dataset:
    folder = _local_folder(name) or _download(name)
    if name == "cifar-10":
        return read_cifar_folder(folder, source=name)
    return read_idx_folder(folder, source=name, classes=10)


def _local_folder(name: str) -> Path | None:
    root = os.environ.get("ESBOUNDS_DATA")
    candidates = [user_path(root) / name if root else None, PUBLISHED[name].debian_folder]
    return next((folder for folder in candidates if folder and folder.is_dir()), None)


def _download(name: str) -> Path:
    import pooch

    published = PUBLISHED[name]
    folder = Path(pooch.os_cache("esbounds")) / name
    cure = f"Put {', '.join(published.sha256)} in DIR/{name} and set ESBOUNDS_DATA=DIR"
    if published.debian_folder:
        cure += f", or install Debian's package dataset-{name}"
    for file, sha256 in published.sha256.items():
        url = published.url + file
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        try:
            pooch.retrieve(url, f"sha256:{sha256}", file, folder, downloader=downloader)
        except OSError as error:  # requests' errors among them
            raise InputError(
                f"cannot download {url} into {folder} ({type(error).__name__}). {cure}."
            ) from error
        except ValueError as error:
            raise InputError(f"{url} has the wrong checksum and was discarded. {cure}.") from error
    return folder
