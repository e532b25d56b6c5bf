"""A Hugging Face model as a map from one example to a unit vector. Only this file needs PyTorch."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from esbounds.common.devices.layout import local_layout
from esbounds.common.documents import hash_json
from esbounds.errors import InputError
from esbounds.models.backbones.record import BackboneRecord, Inputs

Batch = dict[str, torch.Tensor]

_IMAGES_AT_ONCE, _TOKENS_AT_ONCE = 16, 1024
_MOST_TOKENS, _LENGTH_STEP = 512, 8
_PROBED = 32
_MOST_BY_ROUNDING = 1e-5


class Pretrained(ABC):
    """A frozen model, on an accelerator if there is one.

    A batch's shape depends on each of its examples alone, and a short one is filled with repeats.
    So an example's features are the same, to the bit, whichever others are computed with it.
    """

    def __init__(self, name: str, inputs: Inputs, revision: str | None) -> None:
        transformers.logging.disable_progress_bar()
        # Or else transformers posts the name of a model with no safetensors to a public service,
        # and loads the unmerged revision that comes back.
        os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
        # No pickle and no code from the hub: either could hold anything.
        model, loaded = transformers.AutoModel.from_pretrained(
            name,
            revision=revision,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        drawn = set(loaded["missing_keys"])
        if used := sorted(key for key in drawn if "pooler" not in key):
            raise InputError(f"{name} has no weights for {used[0]}, which would be random")
        self.device = _own_device()
        self.in_bfloat16 = inputs.precision == "bfloat16"
        weights_sha256 = _hash_weights(model, without=drawn)
        self.network = self._encoder(model).eval().to(self.device)
        self._check_examples_stay_apart(name)
        probe = self(self._probes)[0]
        self.record = BackboneRecord(
            name=name,
            revision=revision,
            weights_sha256=weights_sha256,
            inputs=inputs,
            preprocessing=self._preprocessing,
            width=len(probe),
            probe=probe[:_PROBED].tolist(),
        )

    def __call__(self, examples: Sequence[Any]) -> np.ndarray:
        """The features of each example."""
        found: dict[int, np.ndarray] = {}
        for positions, size in self._groups(examples):
            for start in range(0, len(positions), size):
                own = positions[start : start + size]
                filled = [examples[i] for i in own + own[-1:] * (size - len(own))]
                found |= zip(own, self._features(filled), strict=False)
        return np.stack([found[position] for position in range(len(examples))])

    def _features(self, examples: list[Any]) -> np.ndarray:
        batch = {key: value.to(self.device) for key, value in self._batch(examples).items()}
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        rounded = torch.autocast(self.device.type, torch.bfloat16, self.in_bfloat16)
        with torch.inference_mode(), exact, rounded:
            pooled = self._pooled(batch).float()
        return torch.nn.functional.normalize(pooled, dim=1).cpu().numpy()

    def _check_examples_stay_apart(self, name: str) -> None:
        one, other = self._probes
        alone, beside = self([one])[0], self([other, one])[1]
        if not np.allclose(alone, beside, 0, _MOST_BY_ROUNDING):
            raise InputError(
                f"{name} gives an example other features in another batch, or at random, so no "
                "certificate would hold; use another backbone"
            )

    @property
    @abstractmethod
    def _probes(self) -> Sequence[Any]:
        """Two fixed examples that can share a batch."""

    @property
    @abstractmethod
    def _preprocessing(self) -> dict[str, Any]: ...

    @abstractmethod
    def _encoder(self, model: Any) -> Any: ...

    @abstractmethod
    def _groups(self, examples: Sequence[Any]) -> list[tuple[list[int], int]]:
        """The positions of the examples that can share a batch, with that batch's size."""

    @abstractmethod
    def _batch(self, examples: list[Any]) -> Batch: ...

    @abstractmethod
    def _pooled(self, batch: Batch) -> torch.Tensor: ...


class ImageModel(Pretrained):
    """Features are a transformer's first and mean tokens, or a convolution's mean over places."""

    def __init__(self, name: str, inputs: Inputs, revision: str | None) -> None:
        self.shape, self.size = inputs.shape or (), inputs.image_size
        self.processor = transformers.AutoImageProcessor.from_pretrained(
            name, revision=revision, backend="pil", trust_remote_code=False
        )
        super().__init__(name, inputs, revision)

    @property
    def _probes(self) -> Sequence[Any]:
        return list(np.random.RandomState(0).randint(256, size=(2, *self.shape), dtype=np.uint8))

    @property
    def _preprocessing(self) -> dict[str, Any]:
        settings = json.loads(self.processor.to_json_string())
        return {key: value for key, value in settings.items() if not key.endswith("_type")}

    def _encoder(self, model: Any) -> Any:
        return getattr(model, "vision_model", model)

    def _groups(self, examples: Sequence[Any]) -> list[tuple[list[int], int]]:
        return [(list(range(len(examples))), _IMAGES_AT_ONCE)]

    def _batch(self, examples: list[Any]) -> Batch:
        images = [Image.fromarray(x.squeeze(2) if x.shape[2:] == (1,) else x) for x in examples]
        images, own = [image.convert("RGB") for image in images], {}
        if size := self.size:
            images = [image.resize((size, size), Image.Resampling.BICUBIC) for image in images]
            own = {"do_resize": False, "do_center_crop": False}
        return {"pixel_values": self.processor(images, return_tensors="pt", **own)["pixel_values"]}

    def _pooled(self, batch: Batch) -> torch.Tensor:
        resized = {"interpolate_pos_encoding": True} if self.size else {}
        states = self.network(**batch, **resized).last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return torch.cat([states[:, 0], states[:, 1:].mean(dim=1)], dim=1)


class TextModel(Pretrained):
    """Features are the mean over a text's tokens. A long text is cut at the model's limit."""

    def __init__(self, name: str, inputs: Inputs, revision: str | None) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
        self.most = min(self.tokenizer.model_max_length, _MOST_TOKENS)
        super().__init__(name, inputs, revision)

    @property
    def _probes(self) -> Sequence[Any]:
        return ["A Café, at 9 km: why not?", "not why :km 9 at ,Café A"]

    @property
    def _preprocessing(self) -> dict[str, Any]:
        return {"vocabulary_sha256": hash_json(self.tokenizer.get_vocab()), "max_length": self.most}

    def _encoder(self, model: Any) -> Any:
        whole = getattr(model, "text_model", model)
        return whole.get_encoder() if model.config.is_encoder_decoder else whole

    def _groups(self, examples: Sequence[Any]) -> list[tuple[list[int], int]]:
        by_length = defaultdict(list)
        for position, tokens in enumerate(self._tokens(examples)):
            by_length[self._padded_length(tokens)].append(position)
        return [(own, max(2, _TOKENS_AT_ONCE // length)) for length, own in by_length.items()]

    def _batch(self, examples: list[Any]) -> Batch:
        texts = self._tokens(examples)
        shape = len(texts), self._padded_length(texts[0])
        ids = torch.full(shape, self.tokenizer.pad_token_id or 0)
        mask = torch.zeros(shape, dtype=torch.long)
        for row, tokens in enumerate(texts):
            ids[row, : len(tokens)], mask[row, : max(1, len(tokens))] = torch.tensor(tokens), 1
        return {"input_ids": ids, "attention_mask": mask}

    def _pooled(self, batch: Batch) -> torch.Tensor:
        states = self.network(**batch).last_hidden_state
        return (states * batch["attention_mask"][..., None]).sum(dim=1)

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(texts), truncation=True, max_length=self.most)["input_ids"]

    def _padded_length(self, tokens: list[int]) -> int:
        return min(
            self.most, (max(1, len(tokens)) + _LENGTH_STEP - 1) // _LENGTH_STEP * _LENGTH_STEP
        )


def latest_revision(name: str) -> str | None:
    """The commit that a hub model's main branch is at. A folder has none."""
    if Path(name).is_dir():
        return None
    # The hub's cache keeps each file in a folder that is named for its commit.
    return Path(transformers.utils.cached_file(name, "config.json")).parent.name


def _own_device() -> torch.device:
    """This process's accelerator, or the CPU. Where JAX has GPUs, it is the first of those."""
    kind = torch.accelerator.current_accelerator(check_available=True)
    if kind is None:
        return torch.device("cpu")
    # A job's launcher gives each process a GPU through JAX alone, so PyTorch still sees them all.
    first = local_layout().devices[0]
    if first.platform == "gpu":
        return torch.device(kind.type, first.local_hardware_id)
    return torch.device(kind.type, first.process_index % torch.accelerator.device_count())


def _hash_weights(model: Any, without: set[str]) -> str:
    """Of the arrays in any order, since the library may rename them between its versions."""
    digests = [
        hashlib.sha256(array.contiguous().numpy().tobytes()).hexdigest()
        for name, array in model.state_dict().items()
        if name not in without
    ]
    return hash_json(sorted(digests))
