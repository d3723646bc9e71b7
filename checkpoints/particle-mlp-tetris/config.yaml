name: particle-mlp
seed_everything: 2
network:
  class_path: particle-mlp
  init_args:
    width: 52.8
  parameters: null
  checkpoint: null
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.013
    weight_decay: 1.0e-05
    warmup: 0.1
    gradient_clip: 1.0
    rollout_steps: 4
    validate_rollouts: false
data:
  class_path: datamodules.Simulations
  init_args:
    store: tetris.zarr
    history: 4
    horizon: 4
    batch_size: 8
    train_size: 1024
    validation_size: 128
    test_size: 128
    split_seed: 0
    memory_gb: null
trainer:
  precision: 32-true
  max_steps: 5000
  devices: 1
wandb:
  mode: offline
  project: fieldzoo
  group: tetris-laptop
  dir: null
