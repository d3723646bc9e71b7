name: diffusion-physics
seed_everything: 0
network:
  class_path: deeponet
  init_args:
    width: 64
    depth: 1
    sensors:
    - 1
    - 100
    trunk: fourier
    trunk_arguments:
      depth: 2
      scale:
      - 0.15
      - 0.5
  parameters: null
  checkpoint: null
  unroll: false
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.003
    optimiser: muon
    weight_decay: 1.0e-05
    warmup: 0.1
    gradient_clip: 1.0
    loss: mse
    gradient_weight: 0.0
    data_weight: 0.0
    pde_weight: 1.0
    derivatives: exact
    equation: null
    symmetries: []
    rollout_steps: 5
    validate_rollouts: false
data:
  class_path: datamodules.Simulations
  init_args:
    store: diffusion-reaction.zarr
    history: null
    horizon: 1
    upscale: 1
    batch_size: 32
    train_size: 2000
    validation_size: 64
    test_size: 250
    extra_inputs: 0
    split_seed: 0
    memory_gb: null
trainer:
  precision: 32-true
  max_steps: 2000
  devices: 1
wandb:
  mode: 'off'
  project: fieldzoo
  group: deeponet-laptop
  dir: null
