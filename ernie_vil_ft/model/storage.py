"""Reads and writes stock model folders, and builds `tiny`, the model that has none."""

from __future__ import annotations

import copy
import pickle
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddlenlp.transformers import (
    BasicTokenizer,
    ErnieViLConfig,
    ErnieViLImageProcessor,
    ErnieViLModel,
    ErnieViLTokenizer,
)
from paddlenlp.transformers.model_utils import no_init_weights
from PIL import Image
from safetensors import SafetensorError

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.files.json_files import read_json_object, write_json
from ernie_vil_ft.files.outputs import scratch_folder
from ernie_vil_ft.formats.image_settings import FIT_KEY, ImageSettings
from ernie_vil_ft.formats.model_folder import (
    COPY_AGAIN,
    PICKLED_WEIGHTS,
    SAFE_WEIGHTS,
    TOKENIZER_FILES,
    VOCABULARY,
    ModelFolder,
    unreadable_weights,
)
from ernie_vil_ft.formats.model_shape import TINY_SIDE, Tower, tiny_config
from ernie_vil_ft.formats.pickled_weights import read_pickled_weights
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.formats.tensor_files import read_weights, save_weights
from ernie_vil_ft.model.dual_encoder import DualEncoder, Weights
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.model.runtime import computing_on, is_out_of_memory, no_memory_left

# Stored among the weights, though the model rebuilds it.
_BUFFER = "position_ids"
_WORD_EMBEDDINGS = "text_model.embeddings.word_embeddings.weight"
_IMAGE_POSITIONS = "vision_model.positional_embedding.weight"
_SPECIAL_TOKENS = ("[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]")
_ADDED_TOKENS = "added_tokens.json"
_TOKENIZER_SETTINGS = (
    *("unk_token", "sep_token", "pad_token", "cls_token", "mask_token", "additional_special_tokens"),
    *("do_lower_case", "model_max_length", "padding_side", "truncation_side", "processor_class", "tokenizer_class"),
)


def load_encoder(folder: ModelFolder, diagnostics: Diagnostics, text_length: int | None = None) -> PaddleEncoder:
    """Load a model. Not with from_pretrained, which leaves weights that it cannot match at random and carries on."""
    try:
        network = _empty_network(ErnieViLConfig.from_dict(_without_quantization(folder.config)))
        network.take_weights(checked_weights(folder.weights, network, diagnostics))
    except Exception as error:
        if is_out_of_memory(error):
            raise no_memory_left(paddle.get_device()) from error
        raise
    if not text_length and folder.record and not folder.record.cut_by_default:
        text_length = folder.record.settings.max_seq_len
    text_length = min(text_length or folder.text_positions, folder.text_positions)
    tokenizer, tokenizer_files = load_tokenizer(folder.path)
    return PaddleEncoder(network, tokenizer, tokenizer_files, folder.images, text_length)


def _empty_network(config: ErnieViLConfig) -> DualEncoder:
    """Drawing random weights, only to replace them, takes seconds. Paddle 2.6 cannot skip all of that."""
    with ExitStack() as stack:
        stack.enter_context(no_init_weights())
        if paddle.get_device() == "cpu" and not paddle.__version__.startswith("2."):
            stack.enter_context(paddle.LazyGuard())
        network = DualEncoder(ErnieViLModel(config))
    # The skipped step also sets the norms' epsilons.
    for tower in network.towers:
        for layer in tower.module.sublayers():
            if isinstance(layer, paddle.nn.LayerNorm):
                layer._epsilon = tower.epsilon
    return network


def checked_weights(path: Path, network: DualEncoder, diagnostics: Diagnostics) -> Weights:
    """Read the weights that `network` needs. Raises InputError if any is missing, misshapen or not finite."""
    weights = _read_weights(path)
    expected = {name: tuple(tensor.shape) for name, tensor in network.parameters().items()}
    unknown = [name for name in weights if name not in expected]
    detail: str | Message = ""
    if unknown:
        detail = message(
            "unknown-weight-names", "Names in the file that the model does not know: {names}.", names=some(unknown, 3)
        )
    for fault in _faults_of(weights, expected):
        diagnostics.error(
            "weights-do-not-fit",
            "{path}: {fault}",
            fix="use the weights and config.json of one and the same ERNIE-ViL model.",
            detail=detail,
            path=path,
            fault=fault,
        )
    diagnostics.raise_problems()
    if unknown:
        diagnostics.warning(
            "unused-weights",
            "{path} has {weights} that the model does not use: {names}.",
            path=path,
            weights=counted(len(unknown), "weight"),
            names=some(unknown),
        )
    return {name: weights[name] for name in expected}


def _without_quantization(config: dict[str, Any]) -> dict[str, Any]:
    """PaddleNLP 3 writes a quantization_config with keys that 2.8.1 rejects."""
    kept = {key: value for key, value in config.items() if key != "quantization_config"}
    for key, value in kept.items():
        if isinstance(value, dict):
            kept[key] = _without_quantization(value)
    return kept


def _read_weights(path: Path) -> Weights:
    read = read_pickled_weights if path.name == PICKLED_WEIGHTS else read_weights
    try:
        stored = read(path)
    except (ValueError, TypeError, SafetensorError) as error:
        raise unreadable_weights(path, error) from error
    return {name.removeprefix("ernie_vil."): value for name, value in stored.items() if not name.endswith(_BUFFER)}


def _faults_of(weights: Weights, expected: Mapping[str, tuple[int, ...]]) -> Iterator[Message]:
    missing = [name for name in expected if name not in weights]
    surplus = [name for name in weights if name not in expected and ".layers." in name]
    misshapen = []
    not_finite = []
    for name, shape in expected.items():
        if name not in weights:
            continue
        value = np.atleast_1d(weights[name])
        if value.shape != shape:
            misshapen.append(
                message("weight-shape", "{name} is {found}, not {shape}", name=name, found=value.shape, shape=shape)
            )
        if value.dtype.kind != "f" or not np.isfinite(value).all():
            not_finite.append(name)
    if missing:
        yield message(
            "weights-missing",
            "{count} of the weights are missing, and would stay random: {names}.",
            count=len(missing),
            names=some(missing, 3),
        )
    if misshapen:
        yield message(
            "weights-misshapen",
            "{count} of the weights have another shape than config.json says: {names}.",
            count=len(misshapen),
            names=some(misshapen, 3),
        )
    if surplus:
        yield message(
            "weights-of-other-layers",
            "{count} of the weights belong to layers that config.json does not have: {names}.",
            count=len(surplus),
            names=some(surplus, 3),
        )
    if not_finite:
        yield message(
            "weights-not-finite",
            "{count} of the weights are not finite floats: {names}.",
            count=len(not_finite),
            names=some(not_finite, 3),
        )


def save_encoder(encoder: PaddleEncoder, record: RunRecord | None, folder: Path, for_taskflow: bool = False) -> None:
    """Write a stock model folder, with any LoRA adapters merged in."""
    with computing_on(encoder.device):
        weights = {name: np.array(tensor) for name, tensor in encoder.network.merged_state().items()}
    if for_taskflow:
        # Where this file is missing, Taskflow downloads the base model's into the folder.
        with (folder / PICKLED_WEIGHTS).open("wb") as file:
            pickle.dump(weights, file, protocol=4)
    save_weights(weights, folder / SAFE_WEIGHTS)
    config = copy.deepcopy(encoder.network.stock.config)
    config.architectures = [ErnieViLModel.__name__]
    config.dtype = "float32"
    config.save_pretrained(str(folder))
    save_processor(encoder, folder)
    if record:
        record.write(folder)


def save_processor(encoder: PaddleEncoder, folder: Path) -> None:
    """Write the files of a stock ErnieViLProcessor."""
    images = encoder.images
    processor = ErnieViLImageProcessor(
        size={"shortest_edge": images.shorter_side},
        crop_size=images.crop,
        resample=images.resample,
        rescale_factor=images.rescale,
        image_mean=list(images.mean),
        image_std=list(images.std),
    )
    if images.fit != "crop":
        setattr(processor, FIT_KEY, images.fit)
    for name, content in encoder.tokenizer_files.items():
        (folder / name).write_bytes(content)
    processor.save_pretrained(str(folder))


def load_tokenizer(folder: Path) -> tuple[Any, dict[str, bytes]]:
    """The tokenizer, and its files by name.

    The stock loader opens any path that the settings name, and keeps every other key, to save it again. So it is given
    a copy of the files with only the settings that a tokenizer has. Symbolic links, which model caches are made of,
    are followed: a file that is not a tokenizer's is refused, or adds nothing.
    """
    with scratch_folder() as scratch:
        shutil.copyfile(folder / VOCABULARY, scratch / VOCABULARY)
        for name in TOKENIZER_FILES:
            if (folder / name).exists():
                stored = read_json_object(folder / name, COPY_AGAIN)
                write_json(scratch / name, {key: value for key, value in stored.items() if key in _TOKENIZER_SETTINGS})
        if (folder / _ADDED_TOKENS).exists():
            write_json(scratch / _ADDED_TOKENS, read_json_object(folder / _ADDED_TOKENS, COPY_AGAIN))
        try:
            tokenizer = ErnieViLTokenizer.from_pretrained(str(scratch))
        except (TypeError, ValueError, AttributeError, AssertionError) as error:
            raise input_error(
                "tokenizer-damaged",
                "The tokenizer's files in {folder} are damaged: {cause}",
                fix=COPY_AGAIN,
                folder=folder,
                cause=error,
            ) from error
        # These would put paths of this machine into the saved model.
        for key in ("special_tokens_map_file", "tokenizer_file"):
            tokenizer.init_kwargs.pop(key, None)
        saved = scratch / "saved"
        tokenizer.save_pretrained(str(saved))
        return tokenizer, {path.name: path.read_bytes() for path in saved.iterdir()}


def build_tiny(captions: Iterable[str], text_length: int, seed: int) -> PaddleEncoder:
    """A small random model for the quick start and tests, with a token for each word or character of the captions."""
    tokens = [*_SPECIAL_TOKENS, *sorted(_words_in(captions))]
    tokenizer = _tokenizer_of(tokens)
    paddle.seed(seed)
    network = DualEncoder(ErnieViLModel(ErnieViLConfig(**tiny_config(len(tokens)))))
    return PaddleEncoder(network, *tokenizer, ImageSettings(shorter_side=TINY_SIDE, crop=TINY_SIDE), text_length)


def grow_tiny(encoder: PaddleEncoder, captions: Iterable[str], seed: int) -> PaddleEncoder:
    """A copy of a model that began as `tiny`, with a new token and a random embedding for each word that it lacks."""
    vocabulary = encoder.tokenizer.vocab.token_to_idx
    known = sorted(vocabulary, key=vocabulary.get)
    tokens = [*known, *sorted(_words_in(captions).difference(known))]
    config = copy.deepcopy(encoder.network.stock.config)
    config.text_config.vocab_size = len(tokens)
    paddle.seed(seed)
    network = DualEncoder(ErnieViLModel(config))

    weights = {name: np.array(parameter) for name, parameter in encoder.network.parameters().items()}
    embeddings = np.array(network.parameters()[_WORD_EMBEDDINGS])
    embeddings[: len(known)] = weights[_WORD_EMBEDDINGS][: len(known)]
    network.set_weights({**weights, _WORD_EMBEDDINGS: embeddings})
    return PaddleEncoder(network, *_tokenizer_of(tokens), encoder.images, encoder.text_length)


def resized(encoder: PaddleEncoder, side: int) -> PaddleEncoder:
    """A copy of the model that takes pictures of another side. Its position embeddings are resized bicubically."""
    config = copy.deepcopy(encoder.network.stock.config)
    old_grid = config.vision_config.image_size // config.vision_config.patch_size
    grid = side // config.vision_config.patch_size
    config.vision_config.image_size = side
    weights = {name: np.array(parameter) for name, parameter in encoder.network.parameters().items()}
    class_token, patches = np.split(weights[_IMAGE_POSITIONS], [1])
    planes = [Image.fromarray(plane) for plane in np.ascontiguousarray(patches.T).reshape(-1, old_grid, old_grid)]
    patches = np.stack(
        [np.array(plane.resize((grid, grid), Image.Resampling.BICUBIC)).ravel() for plane in planes], axis=1
    )
    weights[_IMAGE_POSITIONS] = np.concatenate([class_token, patches])
    network = _empty_network(config)
    network.take_weights(weights)

    shorter_side = round(encoder.images.shorter_side * side / encoder.images.crop)
    images = replace(encoder.images, shorter_side=shorter_side, crop=side)
    larger = PaddleEncoder(network, encoder.tokenizer, encoder.tokenizer_files, images, encoder.text_length)
    larger.class_vectors = encoder.class_vectors
    larger.tagger = encoder.tagger
    return larger


def build_alike(tower: Tower) -> PaddleEncoder:
    """A random model with an image tower of this shape, to time a machine with. Its text tower is next to nothing."""
    shape = {"hidden_size": tower.width, "intermediate_size": tower.inner_width, "num_attention_heads": tower.heads}
    config = ErnieViLConfig(
        text_config={**shape, "num_hidden_layers": 1, "vocab_size": len(_SPECIAL_TOKENS), "max_position_embeddings": 2},
        vision_config={**shape, "num_hidden_layers": tower.blocks, "image_size": tower.side, "patch_size": tower.patch},
    )
    images = ImageSettings(shorter_side=tower.side, crop=tower.side)
    return PaddleEncoder(DualEncoder(ErnieViLModel(config)), *_tokenizer_of(_SPECIAL_TOKENS), images, text_length=2)


def _words_in(captions: Iterable[str]) -> set[str]:
    splitter = BasicTokenizer(do_lower_case=True)
    words = set()
    for caption in captions:
        words.update(splitter.tokenize(caption))
    return words


def _tokenizer_of(tokens: Iterable[str]) -> tuple[Any, dict[str, bytes]]:
    with scratch_folder() as scratch:
        (scratch / VOCABULARY).write_bytes("\n".join(tokens).encode() + b"\n")
        return load_tokenizer(scratch)
