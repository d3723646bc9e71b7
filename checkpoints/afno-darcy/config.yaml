name: afno
seed_everything: 0
network:
  class_path: afno
  init_args:
    width: 64
    patch: 5
  parameters: null
  checkpoint: null
  unroll: false
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.005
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
    rollout_steps: 5
    validate_rollouts: false
data:
  class_path: datamodules.Simulations
  init_args:
    store: darcy.zarr
    history: null
    horizon: 1
    upscale: 1
    batch_size: 8
    train_size: 1000
    validation_size: 50
    test_size: 125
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
  group: darcy-laptop
  dir: null
