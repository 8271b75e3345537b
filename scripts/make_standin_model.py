"""Build a stock ErnieViLModel folder from public pretrained towers.

    python scripts/make_standin_model.py small|base OUT_DIR [--image-size 224]

ERNIE-ViL 2.0's own weights cannot be downloaded everywhere, and random weights say nothing
about accuracy. A stand-in is NOT ERNIE-ViL 2.0: label every figure measured on it "stand-in".
Both sizes read Chinese and English through a multilingual MiniLM. Use float32 only.

base   ImageNet ViT-B/16. Has the layers and widths of ernie_vil-2.0-base-zh, so it costs the same
       to run, and real if weak zero-shot ability: the text pooler is fitted, by ridge regression,
       to map each ImageNet class name to that class's classifier row. Takes a few minutes to build.
small  DINOv2-small. Real visual features at a quarter of the cost; no zero-shot ability.
"""

from __future__ import annotations

import argparse
import json
import re
import zlib  # noqa: F401  Before Paddle 2.6, whose own zlib symbols crash other libraries.
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file

VIT_SMALL = "facebook/dinov2-small"
VIT_BASE = "google/vit-base-patch16-224"
TEXT = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
LAYERS, VOCAB_SIZE = 12, 40000
PATCH = "embeddings.patch_embeddings.projection"
Weights = dict[str, NDArray[Any]]


def read_json(repo: str, name: str) -> dict[str, Any]:
    return json.loads(Path(hf_hub_download(repo, name)).read_text(encoding="utf-8"))


def read_weights(repo: str) -> Weights:
    return load_file(hf_hub_download(repo, "model.safetensors"))


def read_vit(size: str) -> Weights:
    """Either ViT's weights under the base model's names, for ImageNet-scaled pixels."""
    if size == "base":
        vit = {name.removeprefix("vit."): value for name, value in read_weights(VIT_BASE).items()}
        conv = vit[f"{PATCH}.weight"]  # trained on pixels in [-1, 1]
        vit[f"{PATCH}.bias"] = vit[f"{PATCH}.bias"] + np.einsum("ochw,c->o", conv, 2 * MEAN - 1)
        vit[f"{PATCH}.weight"] = conv * (2 * STD)[None, :, None, None]
        return vit
    vit = read_weights(VIT_SMALL)
    for i in range(LAYERS):
        layer = f"encoder.layer.{i}"
        for kind in ("weight", "bias"):
            for new, old, scale in [("attention.output.dense", "attention.output.dense", 1),
                                    ("output.dense", "mlp.fc2", 2), ("intermediate.dense", "mlp.fc1", None),
                                    ("layernorm_before", "norm1", None),
                                    ("layernorm_after", "norm2", None)]:  # fmt: skip
                gain = vit[f"{layer}.layer_scale{scale}.lambda1"] if scale else 1
                vit[f"{layer}.{new}.{kind}"] = (vit[f"{layer}.{old}.{kind}"].T * gain).T
    return vit


def resize_grid(positions: NDArray[Any], side: int) -> NDArray[Any]:
    old_side = round(len(positions) ** 0.5)
    planes = positions.reshape(old_side, old_side, -1).transpose(2, 0, 1)
    resized = [
        np.asarray(Image.fromarray(np.ascontiguousarray(p)).resize((side, side), Image.Resampling.BICUBIC))
        for p in planes
    ]
    return np.stack(resized, -1).reshape(side * side, -1)


def vision_weights(vit: Weights, image_size: int) -> Weights:
    conv, cls_token = vit[f"{PATCH}.weight"].astype("float64"), vit["embeddings.cls_token"][0]
    width, patch_size = conv.shape[0], conv.shape[-1]
    source = vit["embeddings.position_embeddings"][0]
    grid = resize_grid(source[1:], image_size // patch_size) + vit[f"{PATCH}.bias"]
    positions = np.concatenate([source[:1], grid])
    # ErnieViL normalises before the first block and these ViTs do not. A large constant along the
    # least used direction fixes the variance, which makes that LayerNorm almost the identity.
    used = np.concatenate([conv.reshape(width, -1).T, positions, cls_token, np.full((1, width), 1e3)])
    spare = np.linalg.svd(used, full_matrices=False)[2][-1]
    offset = 3000.0 * (spare - spare.mean())
    out = {
        "class_embedding": cls_token.ravel(),
        "conv1.weight": conv,
        "positional_embedding.weight": positions + offset,
        "ln_pre.weight": np.full(width, offset.std()),
        "ln_pre.bias": -offset,
    }
    for kind in ("weight", "bias"):
        out[f"ln_post.{kind}"] = vit[f"layernorm.{kind}"]
        for i in range(LAYERS):
            for new, old in [("self_attn.q_proj", "attention.attention.query"),
                             ("self_attn.k_proj", "attention.attention.key"),
                             ("self_attn.v_proj", "attention.attention.value"),
                             ("self_attn.out_proj", "attention.output.dense"),
                             ("linear1", "intermediate.dense"), ("linear2", "output.dense"),
                             ("norm1", "layernorm_before"), ("norm2", "layernorm_after")]:  # fmt: skip
                out[f"transformer.layers.{i}.{new}.{kind}"] = vit[f"encoder.layer.{i}.{old}.{kind}"].T
    return out


def wordpiece_vocab() -> dict[str, int]:
    """WordPiece token -> row of the source's SentencePiece embedding table."""
    pieces = [piece for piece, _ in read_json(TEXT, "tokenizer.json")["model"]["vocab"]]
    vocab = {"[PAD]": 1, "[CLS]": 0, "[SEP]": 2, "[MASK]": 3, "[UNK]": 3}
    for row, piece in enumerate(pieces):
        if re.fullmatch(r"[!-/:-@\u3001-\u3011\u4e00-\u9fff]", piece):
            vocab.setdefault(piece, row)
    for row, piece in enumerate(pieces):
        if len(vocab) < VOCAB_SIZE and re.fullmatch(r"▁?[a-z0-9]+", piece):
            vocab.setdefault(piece[1:] if piece[0] == "▁" else f"##{piece}", row)
    return vocab


def text_weights(rows: list[int]) -> Weights:
    src = read_weights(TEXT)
    positions = src["embeddings.position_embeddings.weight"] + src["embeddings.token_type_embeddings.weight"][0]
    out = {
        "embeddings.word_embeddings.weight": src["embeddings.word_embeddings.weight"][rows],
        "embeddings.position_embeddings.weight": positions,
    }
    for kind in ("weight", "bias"):
        out[f"embeddings.layer_norm.{kind}"] = src[f"embeddings.LayerNorm.{kind}"]
        out[f"pooler.dense.{kind}"] = src[f"pooler.dense.{kind}"].T
        for i in range(LAYERS):
            for new, old in [("self_attn.q_proj", "attention.self.query"), ("self_attn.k_proj", "attention.self.key"),
                             ("self_attn.v_proj", "attention.self.value"),
                             ("self_attn.out_proj", "attention.output.dense"),
                             ("norm1", "attention.output.LayerNorm"), ("linear1", "intermediate.dense"),
                             ("linear2", "output.dense"), ("norm2", "output.LayerNorm")]:  # fmt: skip
                out[f"encoder.layers.{i}.{new}.{kind}"] = src[f"encoder.layer.{i}.{old}.{kind}"].T
    return out


def doubled(text: Weights) -> Weights:
    """The same function at twice the width: every unit is stored twice."""
    out = {}
    for name, value in text.items():
        value = np.repeat(value, 2, axis=-1)
        if value.ndim == 2 and not name.startswith("embeddings"):
            value = np.repeat(value, 2, axis=0) / 2
        out[name] = value / np.sqrt(2) if "q_proj" in name else value
    return out


def fit_pooler(text_model: Any, tokenizer: Any, head: NDArray[Any]) -> Weights:
    import paddle

    labels = read_json(VIT_BASE, "config.json")["id2label"]
    pairs = [(form.format(name), int(i)) for i, names in labels.items()
             for name in names.lower().split(", ")[:2] for form in ("{}", "a photo of a {}")]  # fmt: skip
    pairs.sort(key=lambda pair: len(pair[0]))
    states = []
    with paddle.no_grad():
        for start in range(0, len(pairs), 128):
            ids = tokenizer([text for text, _ in pairs[start : start + 128]], padding=True)["input_ids"]
            states.append(text_model(paddle.to_tensor(ids), return_dict=False)[0][:, 0].numpy())
    x = np.concatenate(states).astype("float64")
    y = (head - head.mean(0))[[i for _, i in pairs]]
    y = 0.3 * y / y.std()  # small enough for the pooler's tanh to stay nearly linear
    centred = x - x.mean(0)
    gram = centred.T @ centred
    weight = np.linalg.solve(gram + 0.3 * np.trace(gram) / len(gram) * np.eye(len(gram)), centred.T @ y)
    return {"pooler.dense.weight": weight, "pooler.dense.bias": -x.mean(0) @ weight}


def load_into(layer: Any, weights: Weights) -> None:
    state = layer.state_dict()
    if set(state) != set(weights):
        raise ValueError(f"parameter names differ: {sorted(set(state) ^ set(weights))}")
    for name, value in weights.items():
        state[name].set_value(np.ascontiguousarray(value, dtype="float32"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("size", choices=["small", "base"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--image-size", type=int, default=224, choices=[112, 224], help="112 costs a quarter")
    args = parser.parse_args()

    from paddlenlp.transformers import ErnieViLConfig, ErnieViLImageProcessor, ErnieViLModel, ErnieViLTokenizer

    vit, vocab = read_vit(args.size), wordpiece_vocab()
    width = len(vit[f"{PATCH}.weight"])
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "vocab.txt").write_text("\n".join(vocab) + "\n", encoding="utf-8")
    tokenizer = ErnieViLTokenizer(str(args.out / "vocab.txt"))
    shape = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": LAYERS, "hidden_act": "gelu"}
    patches = {"image_size": args.image_size, "patch_size": vit[f"{PATCH}.weight"].shape[-1]}
    model = ErnieViLModel(
        ErnieViLConfig(
            text_config={**shape, "num_attention_heads": 12, "vocab_size": len(vocab), "max_position_embeddings": 512},
            vision_config={**shape, **patches, "num_attention_heads": width // 64},
            logit_scale_init_value=float(np.log(30)),
        )
    )
    model.eval()
    text = text_weights(list(vocab.values()))
    text = doubled(text) if args.size == "base" else text
    load_into(model.vision_model, vision_weights(vit, args.image_size))
    load_into(model.text_model, text)
    if args.size == "base":
        load_into(model.text_model, {**text, **fit_pooler(model.text_model, tokenizer, vit["classifier.weight"])})

    side = args.image_size
    processor = ErnieViLImageProcessor(
        size={"shortest_edge": side}, crop_size=side, image_mean=MEAN.tolist(), image_std=STD.tolist()
    )
    for part in (model, tokenizer, processor):
        part.save_pretrained(str(args.out))
    print(f"wrote {args.out}")


if __name__ == "__main__":
    main()
