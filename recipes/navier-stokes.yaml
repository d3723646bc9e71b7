description: Error against training data, for buoyant smoke.
dataset: {name: navier-stokes}
like: gca-unet
networks:
  unet: {}
  clifford-unet: {}
  # The rotors' epsilon is that of the authors' code.
  rotational-unet: {init_args: {epsilon: 1e-4}}
  gca-unet: {init_args: {epsilon: 1e-4}}
  resnet: {init_args: {blocks: 4}}
  clifford-resnet: {init_args: {blocks: 4}}
  rotational-resnet: {init_args: {blocks: 4, epsilon: 1e-4}}
  gca-resnet: {init_args: {blocks: 4, epsilon: 1e-4}}
base:
  data:
    init_args: {history: 4, batch_size: 8}

scales:
  quick:
    note: "A demonstration: too few steps and seeds to rank the models."
    dataset: {resolution: 24}
    models: [unet, gca-unet, resnet, gca-resnet]
    sizes: [2, 8, 32]
    learning_rates: [1e-2]
    networks:
      unet: &quick-unet {init_args: {multipliers: [1, 2], blocks: 1}}
      clifford-unet: *quick-unet
      rotational-unet: *quick-unet
      gca-unet: {init_args: {multipliers: [1, 2], blocks: 1, width: 4}}
    base:
      data:
        init_args: {validation_size: 4, test_size: 4}
      trainer: {max_steps: 400}

  laptop:
    dataset: {resolution: 32}
    models: [unet, gca-unet]
    sizes: [4, 16, 64, 256]
    seeds: [0, 1, 2]
    learning_rates: [3e-3, 1e-2, 3e-2]
    search_size: 64
    networks:
      unet: &laptop-unet {init_args: {multipliers: [1, 2, 2], blocks: 1}}
      clifford-unet: *laptop-unet
      rotational-unet: *laptop-unet
      gca-unet: {init_args: {multipliers: [1, 2, 2], blocks: 1, width: 4}}
    base:
      data:
        init_args: {validation_size: 16, test_size: 32}
      trainer: {max_steps: 16000}

  gpu:
    dataset: {resolution: 64}
    models: [unet, gca-unet]
    sizes: [4, 16, 64, 256]
    seeds: [0, 1, 2]
    learning_rates: [3e-3, 1e-2, 3e-2]
    search_size: 64
    runs_per_gpu: 6
    networks:
      unet: &gpu-unet {init_args: {multipliers: [1, 2, 2], blocks: 1}}
      clifford-unet: *gpu-unet
      rotational-unet: *gpu-unet
      gca-unet: {init_args: {multipliers: [1, 2, 2], blocks: 1, width: 8}}
    base:
      data:
        init_args: {batch_size: 16, validation_size: 16, test_size: 64}
      trainer: {max_steps: 4000}

  # PDEArena's training settings, with the published GCA-UNet. The ResNets' size is our choice.
  paper:
    dataset: {resolution: 128}
    models: [unet, gca-unet]
    sizes: [832, 2080, 5200]
    seeds: [0, 1, 2]
    learning_rates: [2e-4]
    networks:
      gca-unet: {init_args: {width: 32}}
      resnet: &paper-resnet {init_args: {blocks: 8}, like: gca-resnet}
      clifford-resnet: *paper-resnet
      rotational-resnet: *paper-resnet
      gca-resnet: {init_args: {blocks: 8, width: 64}}
    base:
      model:
        init_args: {weight_decay: 1e-5, warmup: 0.1, gradient_clip: 0}
      data:
        init_args: {batch_size: 32, validation_size: 256, test_size: 512}
      trainer: {max_epochs: 50}
