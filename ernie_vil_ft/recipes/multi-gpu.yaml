# Both towers on the GPUs of one machine: ernie-ft train --config multi-gpu --nproc 4
# It has not been run on GPUs. If the loss stops being finite, try --fp16 false.
data_root: ./data
device: gpu
nproc: 2                    # one process for each GPU
tune: full
fp16: true

# The loss spans all 256 images, so the number of GPUs changes the speed and not the result.
global_batch_size: 256
dataloader_num_workers: 4   # for each process

num_train_epochs: 8
learning_rate: 1e-5
warmup_ratio: 0.1
min_learning_rate: 1e-6
adam_beta2: 0.98
adam_epsilon: 1e-6

early_stopping_patience: 3
save_total_limit: 2
report_to: [visualdl]       # metrics.jsonl is written in any case
seed: 42
