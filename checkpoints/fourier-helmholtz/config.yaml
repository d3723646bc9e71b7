name: fourier
seed_everything: 0
network:
  class_path: fourier
  init_args:
    depth: 2
    width: 20
  parameters: null
  checkpoint: null
  unroll: false
model:
  class_path: lit_modules.PhysicsInformed
  init_args:
    optimiser: gauss-newton
    optimiser_arguments: null
    adam_steps: 0
    learning_rate: 0.003
    weights: null
    balance: none
    balance_every: 20
data:
  class_path: datamodules.Collocation
  init_args:
    problem: helmholtz
    settings: {}
    points: 768
    condition_points: 192
    counts: null
    candidates: 1
    resample_every: 1
    validation_factor: 4
    observations: null
    noise: 0.0
    held_out: 0.1
    physics: true
trainer:
  precision: 64-true
  max_steps: 200
  devices: 1
wandb:
  mode: 'off'
  project: fieldzoo
  group: helmholtz-laptop
  dir: null
