description: The winner of beyond, on the data, parameters and steps of shallow-water.
dataset: {name: shallow-water}
models: [beyond-unet]
networks:
  beyond-unet: &winner
    class_path: unet
    init_args: {multipliers: [1, 2], blocks: 1}
    change: true
    coordinates: true
  beyond-decay: {<<: *winner, sizes: [4], base: {model: {init_args: {weight_decay: 0.5}}}}
  # The best on validation with four trajectories.
  beyond-gca:
    class_path: gca-unet
    init_args: {multipliers: [1], blocks: 1}
    change: true
    coordinates: true
    sizes: [4]
    base: {model: {init_args: {weight_decay: 0.5}}}
learning_rates: [1e-2]
base:
  model:
    init_args: {optimiser: muon, symmetries: [shift-lon, mirror-lat], plain_epochs: 20}
  data:
    init_args: {history: 2, batch_size: 8}

scales:
  quick:
    note: "A demonstration: too few steps and seeds to rank the models."
    dataset: {resolution: 16}
    parameters: 40_000
    sizes: [2, 8, 32]
    base:
      data:
        init_args: {validation_size: 4, test_size: 4}
      trainer: {max_steps: 400}

  laptop:
    dataset: {resolution: 24}
    models: [beyond-unet, beyond-decay, beyond-gca]
    parameters: 150_000
    sizes: [4, 16, 64, 256]
    seeds: [0, 1, 2]
    base:
      data:
        init_args: {validation_size: 16, test_size: 32}
      trainer: {max_steps: 6000}

  gpu:
    dataset: {resolution: 48}
    parameters: 593_000
    sizes: [4, 16, 64, 256]
    seeds: [0, 1, 2]
    runs_per_gpu: 6
    networks:
      beyond-unet: {init_args: {multipliers: [1, 2, 1]}}
    base:
      data:
        init_args: {batch_size: 16, validation_size: 16, test_size: 64}
      trainer: {max_steps: 2000}
