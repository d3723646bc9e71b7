name: gca-fno
seed_everything: 0
network:
  class_path: gca-fno
  init_args:
    modes:
    - 6
    - 8
    positions: false
    width: 8.49
  parameters: null
  checkpoint: null
  unroll: false
  change: true
  coordinates: true
model:
  class_path: lit_modules.FieldLearning
  init_args:
    learning_rate: 0.01
    optimiser: muon
    weight_decay: 1.0e-05
    warmup: 0.1
    gradient_clip: 1.0
    averaging: 0.0
    loss: null
    gradient_weight: null
    data_weight: 1.0
    pde_weight: 0.0
    derivatives: null
    equation: null
    symmetries:
    - shift-lon
    - mirror-lat
    rollout_steps: 5
    validate_rollouts: false
data:
  class_path: datamodules.Simulations
  init_args:
    store: shallow-water.zarr
    test_store: null
    history: 2
    horizon: 1
    training_rollout: 1
    upscale: 1
    batch_size: 8
    train_size: 64
    validation_size: 16
    test_size: 32
    extra_inputs: 0
    split_seed: 0
    fold: null
    memory_gb: null
    inputs: null
    targets: null
    ignore: null
    sample: null
    time: null
    grid: null
    vectors: null
    periodic: null
    select: null
    time_stride: null
    time_step: null
    piece_frames: null
    masked: null
    sparse: null
trainer:
  precision: bf16-mixed
  max_steps: 2000
  devices: 1
wandb:
  mode: 'off'
  project: fieldzoo
  group: beyond-laptop
  dir: null
