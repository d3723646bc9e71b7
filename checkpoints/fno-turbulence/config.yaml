name: fno-2d
seed_everything: 0
network:
  class_path: fno
  init_args:
    width: 16
    modes: 6
  parameters: null
  checkpoint: null
  unroll: true
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.01
    optimiser: muon
    weight_decay: 1.0e-05
    warmup: 0.1
    gradient_clip: 1.0
    loss: relative-l2
    gradient_weight: 0.0
    data_weight: 1.0
    pde_weight: 0.0
    derivatives: null
    equation: null
    symmetries: []
    rollout_steps: 10
    validate_rollouts: false
data:
  class_path: datamodules.Simulations
  init_args:
    store: turbulence.zarr
    history: 10
    horizon: 10
    upscale: 1
    batch_size: 4
    train_size: 200
    validation_size: 24
    test_size: 50
    extra_inputs: 0
    split_seed: 0
    memory_gb: null
trainer:
  precision: bf16-mixed
  max_steps: 1500
  devices: 1
wandb:
  mode: 'off'
  project: fieldzoo
  group: turbulence-laptop
  dir: null
