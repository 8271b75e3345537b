# Low-rank adapters on the attention of both towers: ernie-ft train --config lora
# They are merged on saving, so the output is a stock model.
data_root: ./data
tune: lora
lora_rank: 8
lora_alpha: 16
lora_dropout: 0.0

# For less work still, adapt only the last blocks, or one tower:
# image_blocks: 4
# freeze: text

augment: crop
seed: 42
