name: null
seed_everything: 0
network:
  class_path: rotational-unet
  init_args:
    multipliers:
    - 1
    - 2
    - 2
    blocks: 1
    epsilon: 0.0001
    width: 3.946
  parameters: null
  checkpoint: null
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.005
    weight_decay: 1.0e-05
    warmup: 0.1
    gradient_clip: 1.0
    rollout_steps: 5
    validate_rollouts: false
data:
  class_path: datamodules.Simulations
  init_args:
    store: shallow-water.zarr
    history: 2
    horizon: 1
    batch_size: 8
    train_size: null
    validation_size: 16
    test_size: 64
    split_seed: 0
    memory_gb: null
trainer:
  max_steps: 4000
  precision: bf16-mixed
wandb:
  mode: 'off'
  project: fieldzoo
  group: null
  dir: null
