import re
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddlenlp.peft.lora import LoRALinear
from paddlenlp.transformers import ErnieViLModel

from ernie_vil_ft import load, train
from ernie_vil_ft.model.storage import save_encoder
from ernie_vil_ft.preflight.planner import Planner
from runs import changed_weights, trainer_for, weights

ADAPTED = r"self_attn\.(q|k|v|out)_proj\.weight"


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"tune": "full"}, r".*"),
        ({"tune": "text"}, r"text_model\..*"),
        ({"tune": "full", "freeze": "image"}, r"text_model\..*"),
        ({"freeze": "text"}, r"vision_model\..*"),
        ({"image_blocks": 1, "text_blocks": 0}, r"vision_model\.(transformer\.layers\.1|ln_post)\..*|.*pooler.*"),
        ({"tune": "text", "text_blocks": 1}, r"text_model\.(encoder\.layers\.1|pooler)\..*"),
        ({"tune": "lora"}, rf".*{ADAPTED}|.*pooler.*"),
        ({"tune": "lora", "freeze": "text", "image_blocks": 1, "lora_rank": 2}, rf"vision.*layers\.1\.{ADAPTED}"),
        ({"tune": "lora", "freeze": "image", "align": False}, rf"text.*{ADAPTED}"),
    ],
)
def test_just_the_chosen_weights_change_and_the_plan_counts_them(stranger, settings, pattern):
    network = trainer_for(model=stranger, **settings).model
    tuned = sum(int(np.prod(parameter.shape)) for parameter in network.parameters() if not parameter.stop_gradient)
    result = train(model=stranger, max_steps=3, learning_rate=1e-3, load_best_model_at_end=False, **settings)
    assert result["plan"]["trainable_parameters"] == tuned
    expected = {name for name in weights(stranger) if re.fullmatch(pattern, name)}
    assert changed_weights(stranger, "output") == {"temperature", *expected}


def test_the_plan_bounds_the_disk_that_a_run_takes(stranger):
    result = train(model=stranger, tune="full", max_steps=4, save_steps=1, save_total_limit=50)
    taken = sum(path.stat().st_size for path in Path("output").rglob("*.safetensors"))
    assert 0.7 < taken / result["plan"]["disk_bytes"] < 1.05


def test_the_released_model_is_planned_for_before_it_is_downloaded(data):
    from paddlenlp.transformers import ErnieViLConfig

    stock = ErnieViLModel(ErnieViLConfig(text_config={"num_hidden_layers": 1}, vision_config={"num_hidden_layers": 1}))
    block = sum(int(np.prod(parameter.shape)) for parameter in stock.text_model.encoder.parameters())
    whole = sum(int(np.prod(parameter.shape)) for parameter in stock.parameters()) + 22 * block
    assert Planner({"dry_run": True}).plan().costs.parameters == whole


def test_merged_lora_is_a_stock_model_that_computes_the_same(data, tmp_path):
    trainer = trainer_for(tune="lora", lora_rank=4, lora_alpha=12, max_steps=3, learning_rate=0.02)
    trainer.train()
    adapted = trainer.model
    assert isinstance(adapted.vision_model.transformer.layers[0].self_attn.q_proj, LoRALinear)
    (tmp_path / "merged").mkdir()
    save_encoder(trainer.train_dataset.encoder, None, tmp_path / "merged")
    stock, untuned = ErnieViLModel.from_pretrained("merged"), trainer_for().model
    pixels, ids = paddle.randn([2, 3, 32, 32]), paddle.to_tensor([[1, 5, 6, 2]])

    def features(network):
        network.eval()
        return np.concatenate([network.get_image_features(pixels).numpy(), network.get_text_features(ids).numpy()])

    np.testing.assert_allclose(features(stock), features(adapted), atol=1e-5)
    assert (np.abs(features(stock) - features(untuned)).max(axis=1) > 0.01).all()


def test_lora_learns_and_its_output_scores_as_reported(stranger):
    result = train(model=stranger, tune="lora", align=False)
    assert result["before"]["accuracy"] < 0.6 and result["after"]["accuracy"] == 1
    assert load().evaluate("data")["per_class"] == result["after"]["per_class"]


def test_a_harmful_lora_run_gives_the_base_weights_back_pooler_and_all(trained):
    result = train(model=trained[1], data_root=trained[0], tune="lora", learning_rate=5, max_steps=4, align=True)
    assert result["kept_step"] == 0 and changed_weights(trained[1], "output") == set()
