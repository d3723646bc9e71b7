name: pino
seed_everything: 0
network:
  class_path: fno
  init_args:
    width: 32
    modes: 12
    depth: 4
  parameters: null
  checkpoint: null
  unroll: false
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.01
    optimiser: muon
    weight_decay: 1.0e-05
    warmup: 0.1
    gradient_clip: 1.0
    loss: relative-l2
    gradient_weight: 1.0
    data_weight: 1.0
    pde_weight: 50.0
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
    train_size: 100
    validation_size: 32
    test_size: 125
    extra_inputs: 900
    split_seed: 0
    memory_gb: null
trainer:
  precision: bf16-mixed
  max_steps: 1500
  devices: 1
wandb:
  mode: 'off'
  project: fieldzoo
  group: darcy-physics-laptop
  dir: null
