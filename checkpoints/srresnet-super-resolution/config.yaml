name: srresnet
seed_everything: 0
network:
  class_path: srresnet
  init_args:
    width: 32
    blocks: 4
  parameters: null
  checkpoint: null
  unroll: false
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.005
    optimiser: adamw
    weight_decay: 1.0e-05
    warmup: 0.1
    gradient_clip: 1.0
    loss: mse
    gradient_weight: 0.0
    data_weight: 1.0
    pde_weight: 0.0
    derivatives: null
    equation: null
    symmetries: []
    rollout_steps: 5
    validate_rollouts: false
data:
  class_path: datamodules.Simulations
  init_args:
    store: turbulence.zarr
    history: null
    horizon: 1
    upscale: 4
    batch_size: 8
    train_size: 96
    validation_size: 6
    test_size: 12
    extra_inputs: 0
    split_seed: 0
    memory_gb: null
trainer:
  precision: bf16-mixed
  max_steps: 3000
  devices: 1
wandb:
  mode: offline
  project: fieldzoo
  group: super-resolution-laptop
  dir: null
